"""Measurement operators A, which take a signal x to the fields z = Ax."""

from unsquare.operators.base import Operator
from unsquare.operators.data_matrix import data_matrix
from unsquare.operators.dense import Dense
from unsquare.operators.diffraction import CodedDiffraction
from unsquare.operators.external import OperatorLike, as_operator

__all__ = ["CodedDiffraction", "Dense", "Operator", "OperatorLike", "as_operator", "data_matrix"]
