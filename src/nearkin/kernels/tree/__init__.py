"""Build the kd-tree, and walk it."""
