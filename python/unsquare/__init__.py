"""Phase retrieval: from the intensities y = |Ax|² back to x."""

from importlib import import_module
from typing import TYPE_CHECKING

from unsquare import preprocess, priors
from unsquare.backends.cpu import INSTRUCTION_SET
from unsquare.channels import (
    CameraNoise,
    Channel,
    GapChannel,
    GaussianNoise,
    Noiseless,
    PoissonNoise,
    ShotNoise,
)
from unsquare.compare import align, relative_error, squared_overlap
from unsquare.data.batch import Iterate
from unsquare.data.result import Result, SpectralResult
from unsquare.errors import ConvergenceWarning, TooLargeError
from unsquare.instruments.guess import guess_probe
from unsquare.measurement import measure
from unsquare.operators import (
    CodedDiffraction,
    Dense,
    FourierPtychography,
    FreeSpace,
    GivenSpectrum,
    Haar,
    NearField,
    Operator,
    PartialDCT,
    PartialDFT,
    PartialHadamard,
    ProductOfGaussians,
    Ptychography,
    as_operator,
    data_matrix,
)
from unsquare.solvers.reconstruct import reconstruct as _reconstruct
from unsquare.solvers.spectral.linearised import lamp_matrix, linearised_amp, tap_matrix
from unsquare.solvers.spectral.spectral import spectral
from unsquare.stacks.lazy import LazyResult, lazy_on_dask

__version__ = "0.2.0"

reconstruct = lazy_on_dask(_reconstruct)

__all__ = [
    "INSTRUCTION_SET",
    "CameraNoise",
    "Channel",
    "CodedDiffraction",
    "ConvergenceWarning",
    "Dense",
    "FourierPtychography",
    "FreeSpace",
    "GapChannel",
    "GaussianNoise",
    "GivenSpectrum",
    "Haar",
    "Iterate",
    "LazyResult",
    "NearField",
    "Noiseless",
    "Operator",
    "PartialDCT",
    "PartialDFT",
    "PartialHadamard",
    "PoissonNoise",
    "ProductOfGaussians",
    "Ptychography",
    "Result",
    "ShotNoise",
    "SpectralResult",
    "TooLargeError",
    "align",
    "as_operator",
    "data_matrix",
    "experiments",
    "files",
    "guess_probe",
    "lamp_matrix",
    "linearised_amp",
    "measure",
    "preprocess",
    "priors",
    "reconstruct",
    "reconstruct_files",
    "relative_error",
    "spectral",
    "squared_overlap",
    "tap_matrix",
    "theory",
]

if TYPE_CHECKING:
    from unsquare import experiments, files, theory
    from unsquare.stacks.stream import reconstruct_files
else:

    def __getattr__(name: str) -> object:
        # The theory needs parts of SciPy that are slow to import.
        if name in ("experiments", "files", "theory"):
            return import_module(f"unsquare.{name}")
        if name == "reconstruct_files":
            return import_module("unsquare.stacks.stream").reconstruct_files
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
