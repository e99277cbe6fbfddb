# popengine's demo. All of its data are SYNTHETIC: made up to resemble P-Millennium and EAGLE.
# Copy this file, change it, and run the copy with `popengine run`.
output: .

halos:
  synthetic: {box_size: 400 Mpc}  # 5.6 million subhaloes

densities:
  radii: [1 Mpc, 2 Mpc, 4 Mpc, 8 Mpc]

models:
  forest:  # the paper's eight features and six targets, from a small box and zooms of clusters
    train:
      tables:
        - synthetic: {box_size: 70 Mpc, seed: 1, galaxies: true, clusters: 60}
      features: [mass, half_mass_radius, speed, vmax, vmax_radius, potential_energy, host_m200c, is_satellite]
      targets: [stellar_mass, gas_mass, black_hole_mass, stellar_velocity_dispersion, sfr, metallicity]
  network:  # with densities, which the run computes in the training box too
    train:
      kind: ann
      tables:
        - synthetic: {box_size: 100 Mpc, seed: 2, galaxies: true}
      features: [mass, vmax, is_satellite, density_2mpc]
      targets: [stellar_mass]

statistics:
  mass_function:
    log_edges: {start: 8, stop: 12.6, step: 0.2}
  wp:
    rp_edges: {low: 0.1 Mpc/h, high: 50 Mpc/h, bins: 15}
    pi_max: 20 Mpc/h
    samples:
      light: {stellar_mass: [3e9 Msun, 1e10 Msun]}
      middling: {stellar_mass: [1e10 Msun, 1e11 Msun]}
      massive: {stellar_mass: [1e11 Msun, null]}
