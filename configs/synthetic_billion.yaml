# A SYNTHETIC box of a billion haloes, at P-Millennium's density, on two small workers.
# See first what it needs:  popengine plan configs/synthetic_billion.yaml
output: ../runs/synthetic_billion

cluster: {workers: 2, memory_limit: 3GB}

halos:
  synthetic: {box_size: 2256 Mpc, columns: [mass, vmax]}

densities:
  radii: [1 Mpc, 2 Mpc, 4 Mpc, 8 Mpc]

models:
  forest:
    train: &training
      tables:
        - synthetic: {box_size: 120 Mpc, seed: 1, galaxies: true}
      features: [mass, vmax, density_2mpc, density_8mpc]
      targets: [stellar_mass]
      params: {}
      evaluate: false
  network:
    train: {<<: *training, kind: ann, params: {tol: 1e-4}}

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
