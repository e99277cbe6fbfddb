"""Numba kernels: arrays in, arrays out. They trust their input and know nothing of Dask, Zarr or units.

A *point* is three uint32 fractions of the box. Subtraction then wraps across the periodic faces by itself,
and a separation does not depend on which chunk either point came from.
"""
