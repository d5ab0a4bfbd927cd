"""Optional dependencies, loaded when they are first needed."""

import shlex
import sys
from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        # unsquare is not on PyPI. Only this interpreter's pip is sure to find it installed, and
        # so to fetch nothing but the extra's packages.
        command = shlex.join([sys.executable, "-m", "pip", "install", f"unsquare[{extra}]"])
        raise ModuleNotFoundError(
            f"this needs {error.name}; run: {command}", name=error.name
        ) from None
