"""Optional dependencies, loaded when they are first needed."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}; in unsquare's folder, run: pip install '.[{extra}]'"
        ) from None
