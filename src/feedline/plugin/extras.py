"""The error for a framework that is not installed."""

import importlib.util


def require(package: str) -> None:
    """Each framework's extra has the name of its package."""
    if importlib.util.find_spec(package) is None:
        raise ModuleNotFoundError(f"This adapter needs {package}: pip install 'feedline[{package}]'", name=package)
