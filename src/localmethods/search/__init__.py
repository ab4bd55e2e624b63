"""Exact neighbour search: distances, the indexes, and the choice between them."""
