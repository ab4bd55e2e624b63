"""The nearest-neighbour and radius estimators, and their tuning."""
