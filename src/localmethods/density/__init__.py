"""Density estimates: by kernels, by bins and by neighbours."""
