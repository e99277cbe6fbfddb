# Every stage of docs/reionization.md on SYNTHETIC snapshots. It needs no files:
#     popengine run configs/synthetic_reionization.yaml
output: ../runs/synthetic_reionization

reionization:
  each: {synthetic: {box_size: 5 Mpc, galaxies: true}}    # galaxies: with made-up baryon fractions, to compare with
  snapshots: [{redshift: 10}, {redshift: 9}, {redshift: 8}, {redshift: 7.5}, {redshift: 7}, {redshift: 6}]
  prescription: {redshift: synthetic}                     # the box's own patchy grid
  model:
    train:                                                # or load: NN50.weights
      tables:
        - {synthetic: {box_size: 3 Mpc, seed: 1, galaxies: true}, redshift: 9}
        - {synthetic: {box_size: 3 Mpc, seed: 1, galaxies: true}, redshift: 6}
  low_tides: true
