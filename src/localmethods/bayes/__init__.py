"""Classifiers by Bayes's rule, from a density for each class."""
