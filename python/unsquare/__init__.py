"""Phase retrieval: from the intensities y = |Ax|² back to x."""

from importlib import import_module
from typing import TYPE_CHECKING

from unsquare import preprocess, priors
from unsquare._core import INSTRUCTION_SET
from unsquare.channels import Channel, GapChannel, GaussianNoise, Noiseless, PoissonNoise
from unsquare.compare import align, relative_error, squared_overlap
from unsquare.errors import ConvergenceWarning, TooLargeError
from unsquare.measurement import measure
from unsquare.operators import CodedDiffraction, Dense, Operator, as_operator, data_matrix
from unsquare.solvers.reconstruct import Result, reconstruct
from unsquare.solvers.run import Iterate
from unsquare.solvers.spectral import SpectralResult, spectral

__version__ = "0.1.0"

__all__ = [
    "INSTRUCTION_SET",
    "Channel",
    "CodedDiffraction",
    "ConvergenceWarning",
    "Dense",
    "GapChannel",
    "GaussianNoise",
    "Iterate",
    "Noiseless",
    "Operator",
    "PoissonNoise",
    "Result",
    "SpectralResult",
    "TooLargeError",
    "align",
    "as_operator",
    "data_matrix",
    "measure",
    "preprocess",
    "priors",
    "reconstruct",
    "relative_error",
    "spectral",
    "squared_overlap",
    "theory",
]

if TYPE_CHECKING:
    from unsquare import theory
else:

    def __getattr__(name: str) -> object:
        # The theory needs parts of SciPy that are slow to import.
        if name == "theory":
            return import_module("unsquare.theory")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
