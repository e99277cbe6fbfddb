# Train on IllustrisTNG100-1, then populate raw SUBFIND chunks of TNG100-2 (Nelson et al. 2019).
#
# Both are hydrodynamic runs, so the scores are somewhat better than dark-matter-only features would give.
# Only 10 of TNG100-2's 56 chunks are at hand: the catalogue is partial, and has no densities or statistics.
output: ../runs/tng100

halos:
  source: ../../shared/data/formats/subfind_arepo/tng100-2-z0-first10/fof_subhalo_tab_099.*.hdf5
  partial: true

models:
  forest:
    train: &training
      tables:
        - source: ../../shared/data/tng100/tng100-1_z0_subhalos.hdf5
          cosmology: {h: 0.6774, omega_m: 0.3089}
          redshift: 0
          provenance: {finder: SUBFIND, mass_definition: bound, stellar_aperture: bound, physics: hydro}
          columns:
            mass: SubhaloMass
            half_mass_radius: SubhaloHalfmassRad
            velocity: [SubhaloVel_x, SubhaloVel_y, SubhaloVel_z]
            vmax: SubhaloVmax
            vmax_radius: SubhaloVmaxRad
            host_m200c: Group_M_Crit200
            stellar_mass: SubhaloMassType_stars
            gas_mass: SubhaloMassType_gas
            black_hole_mass: SubhaloBHMass
            stellar_velocity_dispersion: SubhaloVelDisp  # of all particles: TNG has none for stars alone
            sfr: SubhaloSFR
            metallicity: SubhaloStarMetallicity
          units:
            mass: 1e10 Msun/h
            half_mass_radius: ckpc/h
            vmax_radius: ckpc/h
            host_m200c: 1e10 Msun/h
            stellar_mass: 1e10 Msun/h
            gas_mass: 1e10 Msun/h
            black_hole_mass: 1e10 Msun/h
          where: {SubhaloFlag: true}  # of cosmological origin
      features: shared  # the paper's, less the potential energy, which TNG does not store
      params: {}  # without this line, the paper's grid is searched: about a minute
  network:
    train: {<<: *training, kind: ann}
