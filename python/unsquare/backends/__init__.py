"""Where arrays live and passes run."""

from unsquare.backends.base import Backend, Engine, Rule, column
from unsquare.backends.cpu import Cpu

__all__ = ["Backend", "Cpu", "Engine", "Rule", "column"]
