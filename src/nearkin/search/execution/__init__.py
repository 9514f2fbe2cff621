"""Run a search: cut it into blocks, spread them over threads, and join their answers."""
