"""The kinds of result that a run can write. One is never taken for another."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Kind:
    command: str
    """The subcommand that makes this kind of result."""
    format: str
    """The attribute ``format`` of its HDF5 file."""
    format_version: int
    score: str
    """The field that sums up an item in one number, which is NaN if it has no result."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    """Any further attributes of its HDF5 file."""


RECONSTRUCTION = Kind("reconstruct", "unsquare result", 1, "residual")
SPECTRAL_ESTIMATE = Kind(
    "spectral",
    "unsquare spectral estimate",
    1,
    "eigenvalue",
    {
        "note": "A spectral estimate is a first guess at x, not a finished or verified image. "
        '"Converged" means only that the eigenvector was found.'
    },
)
