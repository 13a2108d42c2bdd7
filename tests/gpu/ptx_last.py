"""A pytest plug-in: `test_ptx.py` compiles what the other tests have launched, so it runs after them."""


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name == "test_ptx.py")
