# Sullivan et al.'s published network on a real consistent-trees file: 436 haloes of Bolshoi-Planck at z = 11.8.
# They are all far heavier than the characteristic mass, so that comes out as "not constrained".
output: ../runs/bolshoi_reionization

reionization:
  snapshots:
    - source: ../../shared/data/formats/consistent_trees/bolshoi-planck-hlist/dummy_halocat_0.07812.list
      cosmology: {omega_b: 0.048}                         # the file does not say
  prescription: {redshift: 9}
  model: {load: ../../shared/data/sullivan2018/NN50.weights}
  references:
    - source: ../../shared/data/sullivan2018/Mc_Okamoto08.txt
      redshift: 2
      mass: 3
      unit: Msun/h
      label: Okamoto et al. (2008)
