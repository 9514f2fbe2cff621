def pytest_collection_modifyitems(items):
    """The kernels' tests are few and long. Started last, they would leave the other cores idle."""
    items.sort(key=lambda item: item.path.parent.name != "kernels")
