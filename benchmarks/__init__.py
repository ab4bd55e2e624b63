"""Races against the peers. Run `python -m benchmarks` from the root of the repository."""
