"""Made-up boxes and training tables, for the demo, tests and benchmarks. Nothing here is a simulation."""
