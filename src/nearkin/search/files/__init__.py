"""Save an index to a file and load it: `container.py` has the bytes, `structures.py` the back ends."""
