"""Arrays in, arrays out: one file per stage of the method. No Dask and no files."""
