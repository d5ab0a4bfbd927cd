"""Measurement operators A, which take a signal x to the fields z = Ax."""

from unsquare.operators.base import Operator
from unsquare.operators.data_matrix import data_matrix
from unsquare.operators.dense import Dense
from unsquare.operators.diffraction import CodedDiffraction
from unsquare.operators.external import OperatorLike, as_operator
from unsquare.operators.fourier_ptychography import FourierPtychography
from unsquare.operators.invariant import GivenSpectrum, Haar, ProductOfGaussians
from unsquare.operators.near_field import NearField
from unsquare.operators.partial import PartialDCT, PartialDFT, PartialHadamard
from unsquare.operators.propagation import FreeSpace
from unsquare.operators.ptychography import Ptychography

__all__ = [
    "CodedDiffraction",
    "Dense",
    "FourierPtychography",
    "FreeSpace",
    "GivenSpectrum",
    "Haar",
    "NearField",
    "Operator",
    "OperatorLike",
    "PartialDCT",
    "PartialDFT",
    "PartialHadamard",
    "ProductOfGaussians",
    "Ptychography",
    "as_operator",
    "data_matrix",
]
