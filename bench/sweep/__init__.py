"""A wide, seeded sweep of the verdict: problems as a laboratory would pose them, and their scores.

The data come from NumPy and SciPy, and the solver is called as a new user would call it.
"""

from .kinds import KINDS, build
from .running import trial, trials
from .scoring import score

__all__ = ["KINDS", "build", "score", "trial", "trials"]
