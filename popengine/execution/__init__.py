"""Work as Dask graphs. No other package knows which scheduler is active."""
