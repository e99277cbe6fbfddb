# The set-up of Lovell et al. (2022), for someone who has its data: L050AGN plus the 30 C-EAGLE zooms, applied to
# P-Millennium at z = 0.101. It gives the paper's figures 8 to 10.
#
# Ingest each simulation to the catalogue named here (docs/ingest.md), and `match` each zoom with its hydro twin
# (docs/training.md). Galaxies should be measured within 30 kpc, as in the paper.
output: ../runs/lovell2022

halos: {source: data/pmillennium.zarr, redshift: 0.101}

models:
  paper:
    mode: mean
    # The authors had to rescale P-Millennium's energies. If the model refuses them, say so: rescale: {potential_energy: ...}
    train:
      tables: [
        {
          name: L050AGN,
          source: data/L050AGN/dmo.zarr,
          redshift: 0.101,
          match: {
            hydro: data/L050AGN/hydro.zarr,
            dmo_particles: {catalogue: "data/L050AGN/dmo/eagle_subfind_tab*.hdf5"},
            hydro_particles: {catalogue: "data/L050AGN/hydro/eagle_subfind_tab*.hdf5"},
          },
        },
        data/zooms/0.zarr, data/zooms/1.zarr, data/zooms/2.zarr, data/zooms/3.zarr, data/zooms/4.zarr,
        data/zooms/5.zarr, data/zooms/6.zarr, data/zooms/7.zarr, data/zooms/8.zarr, data/zooms/9.zarr,
        data/zooms/10.zarr, data/zooms/11.zarr, data/zooms/12.zarr, data/zooms/13.zarr, data/zooms/14.zarr,
        data/zooms/15.zarr, data/zooms/16.zarr, data/zooms/17.zarr, data/zooms/18.zarr, data/zooms/19.zarr,
        data/zooms/20.zarr, data/zooms/21.zarr, data/zooms/22.zarr, data/zooms/23.zarr, data/zooms/24.zarr,
        data/zooms/25.zarr, data/zooms/26.zarr, data/zooms/27.zarr, data/zooms/28.zarr, data/zooms/29.zarr
      ]
      features: [mass, half_mass_radius, speed, vmax, vmax_radius, potential_energy, host_m200c, is_satellite]
      targets: [stellar_mass, gas_mass, black_hole_mass, stellar_velocity_dispersion, sfr, metallicity]
      where: {mass: [1e10 Msun, null]}

statistics:
  mass_function:
    log_edges: {start: 8, stop: 12.6, step: 0.2}
  wp:
    rp_edges: {low: 0.0316228 Mpc/h, high: 79.4328 Mpc/h, bins: 17}
    pi_max: 20 Mpc/h
    redshift_space: false
    samples:
      9.5: {stellar_mass: [3.16228e9 Msun, 1e10 Msun]}
      10: {stellar_mass: [1e10 Msun, 3.16228e10 Msun]}
      10.5: {stellar_mass: [3.16228e10 Msun, 1e11 Msun]}
      11: {stellar_mass: [1e11 Msun, 3.16228e11 Msun]}
      # GAMA's bins are in Msun/h^2, which is 0.34 dex heavier, so its points go beside samples of their own.
      GAMA 9.5: {stellar_mass: [3.16228e9 Msun/h^2, 1e10 Msun/h^2]}
      GAMA 10.0: {stellar_mass: [1e10 Msun/h^2, 3.16228e10 Msun/h^2]}
      GAMA 10.5: {stellar_mass: [3.16228e10 Msun/h^2, 1e11 Msun/h^2]}
      GAMA 11.0: {stellar_mass: [1e11 Msun/h^2, 3.16228e11 Msun/h^2]}
  relations: [black_hole_stellar_mass, mass_metallicity, star_forming_sequence]

observations:
  - baldry2012
  - statistic: mass_function
    label: Baldry et al. (2012)
    source: ../../shared/data/observed/Baldry2012.txt
    h: 0.7
    x: {column: 1, unit: Msun, log: true, h_power: -2}
    y: {column: 3, error: 4, unit: Mpc^-3, h_power: 3}
  - statistic: black_hole_stellar_mass
    label: McConnell & Ma (2013), against bulge mass
    source: ../../shared/data/observed/McConnell_Ma_2013_ascii.txt
    x: {column: 12, unit: Msun}
    y: {column: 3, low: 4, high: 5, unit: Msun}
  - statistic: mass_metallicity
    label: Gallazzi et al. (2005)
    source: ../../shared/data/observed/Gallazzi_2005_ascii.txt
    x: {column: 1, unit: Msun, log: true}
    y: {column: 2, low: 3, high: 4, unit: 0.02, log: true}  # in solar metallicities, here taken as 0.02
  - statistic: star_forming_sequence
    label: Bauer et al. (2013)
    source: ../../shared/data/observed/Bauer2013.txt
    x: {column: 1, unit: Msun, log: true}
    y: {column: 2, low: 4, high: 3, unit: 1/yr, log: true}
  - &gama
    statistic: wp
    label: GAMA (Farrow et al. 2015)
    sample: GAMA 9.5
    source: ../../shared/data/lovell2022/gama/farrow15-9.5-mass-10.0-2.00E-02-z-0.14-wprp.dat
    x: {column: 1, unit: Mpc/h}
    y: {column: 2, error: 3, unit: Mpc/h}
  - <<: *gama
    sample: GAMA 10.0
    source: ../../shared/data/lovell2022/gama/farrow15-10.0-mass-10.5-2.00E-02-z-0.14-wprp.dat
  - <<: *gama
    sample: GAMA 10.5
    source: ../../shared/data/lovell2022/gama/farrow15-10.5-mass-11.0-2.00E-02-z-0.14-wprp.dat
  - <<: *gama
    sample: GAMA 11.0
    source: ../../shared/data/lovell2022/gama/farrow15-11.0-mass-11.5-0.24-z-0.35-wprp.dat
