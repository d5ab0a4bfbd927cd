"""What the solvers return."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.data.reasons import Reason
from unsquare.operators.base import Operator
from unsquare.operators.instrument import Instrument


@dataclass(frozen=True, eq=False)
class Result:
    """For a batch, each field is an array with the batch's axes first."""

    x: Array
    """The signal, in the units of y, turned so that its sum is real and not negative."""
    converged: Any
    """x explains the data, more passes would change it little, and `error_estimate` holds."""
    error_estimate: Any
    """The expected ‖x − truth‖ / ‖truth‖ over `field_of_view`, up to the operator's symmetries."""
    residual: Any
    """‖|Ax| − √y‖ / ‖√y‖ over the valid measurements."""
    passes: Any
    """Products with A and its adjoint, the start's included."""
    message: Any
    background: Any = None
    """The learned background, with ``background="auto"`` or if a scan needs one."""
    exposure: Any = None
    """Each pattern's learned exposure, with a mean of one, likewise."""
    field_of_view: Array | None = None
    """Where x is measured well enough for `error_estimate` to speak of it; None for everywhere.

    It has the shape of one signal, and serves every item.
    """
    operator: Any = None
    """The instrument as refined, which serves the next sample. A refined batch has one each."""
    resolution: Any = math.nan
    """The half-period, in points of x, at which two halves of a scan, or the starts on a lone
    pattern, stop agreeing."""
    agreement: Any = None
    """Their correlation in equal rings of frequency, from zero to half a turn a point."""
    reason: Any = None
    """None if it has converged, or else a short code, such as ``"out_of_passes"``."""
    contrast_error: Any = math.nan
    """The estimated error over the sample's own contrast, ‖x − mean x‖, in `field_of_view`. At one,
    x is no better than a blank."""

    def __getstate__(self) -> dict[str, Any]:
        # A matrix or a user's operator is never refined. It may be huge, or refuse to be pickled.
        given = isinstance(self.operator, Operator) and not isinstance(self.operator, Instrument)
        return vars(self) | {"operator": None} if given else vars(self)


@dataclass(frozen=True, eq=False)
class SpectralResult:
    """For a batch, each field is an array with the batch's axes first."""

    x: Array
    """The top eigenvector of D_n, with the norm that y implies and a real, non-negative sum."""
    eigenvalue: Any
    """That of D_n, or of M_TAP or M_LAMP if the method names one."""
    passes: Any
    """Products with D_n."""
    converged: Any
    """Whether x is that eigenvector. It does not say how close the eigenvector is to the signal."""
    message: Any


LATER_FIELDS = "reason", "contrast_error", "blur"
"""Those that release 0.2.0 did not have."""


def unsolved_fields(learned: Collection[str], patterns: int) -> dict[str, Any]:
    """Each field beside x, with its value and type for an item that is not solved.

    The chunks of an interrupted run are stored in this order, but for the `LATER_FIELDS`.
    """
    always = {
        "error_estimate": 1.0,
        "residual": math.nan,
        "passes": 0,
        "converged": False,
        "message": "",
        "reason": Reason.NO_DATA.value,
        "contrast_error": math.inf,
    }
    optional = {"background": math.nan, "exposure": np.full(patterns, math.nan)}
    return always | {name: value for name, value in optional.items() if name in learned}


def field_type(value: object) -> np.dtype[Any]:
    """That of a field with this value. Text has no fixed length."""
    return np.dtype(object) if isinstance(value, str | None) else np.asarray(value).dtype
