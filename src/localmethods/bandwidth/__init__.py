"""Chooses bandwidths from the data."""
