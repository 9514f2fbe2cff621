"""One real cluster of worker processes, on loopback, for all of these tests."""

import pytest

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="session")
def cluster():
    from nearkin.cluster.client import local_cluster

    with local_cluster(workers=2, threads=1) as started:
        yield started


@pytest.fixture
def client(cluster):
    """Shards are kept so small that each chunk of a test becomes one."""
    with distributed.Client(cluster) as connected, dask.config.set({"array.chunk-size": "16B"}):
        connected.wait_for_workers(2)
        yield connected
