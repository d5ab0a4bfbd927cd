"""Where arrays live and passes run."""

from unsquare.backends.base import (
    MESSAGE_SCALARS,
    MESSAGE_VARIANCES,
    Backend,
    Engine,
    Rule,
    Turns,
    Weighing,
    column,
)
from unsquare.backends.cpu import Cpu

__all__ = [
    "MESSAGE_SCALARS",
    "MESSAGE_VARIANCES",
    "Backend",
    "Cpu",
    "Engine",
    "Rule",
    "Turns",
    "Weighing",
    "column",
]
