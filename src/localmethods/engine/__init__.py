"""Compiled loops on plain arrays: metrics, traversal, votes and threads."""
