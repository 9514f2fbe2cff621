"""Searches with no index, by float32 dot products: for few queries, or for few rows."""
