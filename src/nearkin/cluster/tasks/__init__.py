"""Blocks of rows as Dask tasks: building their graph, placing them on workers, and collecting results."""
