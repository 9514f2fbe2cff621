"""Compiled code: arrays in, arrays out. Only `compiler` imports Numba."""
