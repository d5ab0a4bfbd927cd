"""The codes by which a result says why it has not converged."""

from enum import StrEnum, auto


class Reason(StrEnum):
    """Each is its own name in lower case. docs/verdict.md has their meanings."""

    # The data
    NO_DATA = auto()
    SATURATED = auto()
    OUT_OF_RANGE = auto()
    TOO_FEW_MEASUREMENTS = auto()
    LITTLE_OVERLAP = auto()
    LOW_CONTRAST = auto()
    OUTLIERS = auto()

    # What was stated
    WRONG_CENTERING = auto()
    WRONG_ORIENTATION = auto()
    WRONG_UNITS = auto()
    AMPLITUDES = auto()
    NOT_REAL = auto()
    PRIOR_CONTRADICTED = auto()
    WRAPS_ROUND = auto()
    WRONG_MODEL = auto()

    # The fit
    OUT_OF_PASSES = auto()
    NO_FIT = auto()
    LOCAL_MINIMUM = auto()
    AMBIGUOUS = auto()
    TOO_UNCERTAIN = auto()
    NO_BETTER_THAN_BLANK = auto()

    UNRECORDED = auto()
    """Of an item that a release without these codes has solved, in a run that is resumed."""
