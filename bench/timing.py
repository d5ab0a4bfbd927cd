"""Clocks. They live in the package, since ``unsquare benchmark`` uses them too."""

from unsquare.benchmark.timing import PATIENCE, ROUNDS, Call, once, race

__all__ = ["PATIENCE", "ROUNDS", "Call", "once", "race"]
