"""The store: a Zarr group whose rows are sorted along a Hilbert curve and cut into equal chunks."""
