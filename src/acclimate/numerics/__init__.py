"""Numerical building blocks on NumPy arrays: blocked linear algebra, sampling, quantisation and a paired test."""
