"""The estimators on Dask. These modules import it, so they load only when an estimator is given a collection.

A neighbour carries its targets and weight from its shard, and a block of queries is then answered by the
estimator's ordinary code, with its neighbours standing in for the training rows.
"""
