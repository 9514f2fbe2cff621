"""Sums over the neighbours of queries: densities and counts of pairs. A plain tree lists no neighbours."""
