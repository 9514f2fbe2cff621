"""All of nearkin's use of Dask. It builds task graphs from the public methods of the classes beneath it.

- `tasks/`: blocks of rows as Dask tasks, where they run, and how results come back.
- `index/`: `Index` with Dask queries, or with its rows in shards.
- `estimators/`: the estimators' `fit`, answers and cross-validation on top of that.
- `client.py` and `streaming.py`: the command line's connection to a cluster, and its batches.

`Index` and the estimators reach this package only through `nearkin.dispatch`. It reaches into the estimators
only through `nearkin.estimators.steps`.
"""
