"""Smoothers: Nadaraya-Watson, local polynomials, loess and splines."""
