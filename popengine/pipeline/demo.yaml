# popengine's demo. All of its data are SYNTHETIC: made up to resemble P-Millennium and EAGLE.
# Copy this file, change it, and run the copy with `popengine run`.
output: .

halos:
  synthetic: {box_size: 400 Mpc}  # 5.6 million subhaloes

densities:
  radii: [1 Mpc, 2 Mpc, 4 Mpc, 8 Mpc]

models:
  forest:  # the paper's eight features and six targets
    train:
      tables:  # a small box, matched with its hydro twin, and zooms of clusters
        - {name: box, synthetic: {box_size: 70 Mpc, seed: 1, pair: true}}
        - {name: zooms, synthetic: {box_size: 10 Mpc, seed: 2, galaxies: true, clusters: 40}}
      params: {n_estimators: 45}  # without this line, the paper's grid is searched: some minutes
  network:  # with densities, which the run computes in the training box too
    train:
      kind: ann
      tables:
        - synthetic: {box_size: 100 Mpc, seed: 3, galaxies: true}
      features: [mass, vmax, is_satellite, density_2mpc]
      targets: [stellar_mass, black_hole_mass, sfr, metallicity]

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
  xi:
    r_edges: {low: 0.2 Mpc/h, high: 30 Mpc/h, bins: 12}
    samples:
      star-forming: {stellar_mass: [1e10 Msun, null], ssfr: [1e-11, null]}
      passive: {stellar_mass: [1e10 Msun, null], ssfr: [null, 1e-11]}
  relations: [black_hole_stellar_mass, mass_metallicity, star_forming_sequence, passive_fraction, stellar_halo_mass]

observations: [baldry2012]
