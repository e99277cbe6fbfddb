# A SYNTHETIC stand-in for P-Millennium: 45 million subhaloes, in the bins of Lovell et al. (2022), figure 8.
# It needs about 5 GB of disk.
output: ../runs/synthetic_pmillennium

cluster: {workers: 2, memory_limit: 3GB}

halos:
  synthetic: {box_size: 800 Mpc}

densities:
  radii: [1 Mpc, 2 Mpc, 4 Mpc, 8 Mpc]

models:
  forest:
    train: &training
      tables:
        - synthetic: {box_size: 100 Mpc, seed: 1, galaxies: true, clusters: 100}
      params: {}  # popengine's defaults, and no grid search
  network:
    train: {<<: *training, kind: ann, targets: [stellar_mass]}

statistics:
  mass_function:
    log_edges: {start: 8, stop: 12.6, step: 0.2}
  wp:
    rp_edges: {low: 0.0316228 Mpc/h, high: 79.4328 Mpc/h, bins: 17}
    pi_max: 20 Mpc/h
    samples:
      9.5: {stellar_mass: [3.16228e9 Msun, 1e10 Msun]}
      10: {stellar_mass: [1e10 Msun, 3.16228e10 Msun]}
      10.5: {stellar_mass: [3.16228e10 Msun, 1e11 Msun]}
      11: {stellar_mass: [1e11 Msun, 3.16228e11 Msun]}
