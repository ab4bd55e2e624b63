"""Tables that lie in pieces: in a memory-mapped file, or on Dask's workers."""
