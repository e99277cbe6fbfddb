# Train on CAMELS-Astrid CV_0 (Ni et al. 2023; Villaescusa-Navarro et al. 2021), populate its periodic box, and
# put the predicted mass function and wp beside the true ones.
#
# The models are TRAINED ON THIS SAME BOX, and on a hydrodynamic run's own halo properties, so the agreement
# checks the engine and is no test of the models. The table holds only galaxies above 1.3e8 Msun/h in stars.
output: ../runs/astrid

halos:
  source: ../../shared/data/astrid/astrid_cv0.csv
  box_size: 25 Mpc/h
  redshift: 0
  cosmology: {h: 0.6711, omega_m: 0.3}
  provenance: {finder: SUBFIND, mass_definition: bound, physics: hydro}
  columns:
    id: subhalo_index
    position: [pos_x, pos_y, pos_z]
    velocity: [vel_x, vel_y, vel_z]
    is_central: is_central
    mass: Mt
    half_mass_radius: Rt
    vmax: Vmax
    vmax_radius: Rmax
    stellar_mass: Mstar
    gas_mass: Mg
    black_hole_mass: MBH
    sfr: SFR
    metallicity: Zstar
  units:
    position: ckpc/h
    mass: Msun/h
    half_mass_radius: ckpc/h
    vmax_radius: ckpc/h
    stellar_mass: Msun/h
    gas_mass: Msun/h
    black_hole_mass: Msun/h

densities:
  radii: [1 Mpc, 2 Mpc, 4 Mpc, 8 Mpc]

models:
  forest:
    train: &training
      tables: [halos]
      features: [mass, half_mass_radius, speed, vmax, vmax_radius, is_satellite, density_2mpc]
      targets: [stellar_mass, gas_mass, black_hole_mass, sfr, metallicity]
      where: {}  # every row, so that the prediction and the truth are of the same haloes
      params: {}  # popengine's defaults, and no grid search
  network:
    train: {<<: *training, kind: ann}
  isotonic:
    train: {<<: *training, kind: isotonic, features: [vmax]}

statistics:
  truth: true
  mass_function:
    log_edges: {start: 8.4, stop: 12, step: 0.3}
  wp:
    rp_edges: {low: 0.05 Mpc/h, high: 6 Mpc/h, bins: 7}
    pi_max: 10 Mpc/h
    samples:
      light: {stellar_mass: [3e8 Msun, 3e9 Msun]}
      heavy: {stellar_mass: [3e9 Msun, null]}
  relations: [black_hole_stellar_mass, mass_metallicity, star_forming_sequence, passive_fraction]

observations: [baldry2012]
