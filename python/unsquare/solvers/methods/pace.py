"""When G-VAMP's prior is worth a call, and when its error has stopped falling."""

import numpy as np

from unsquare._arrays import Array
from unsquare.priors.base import Progress

WINDOW = 8
"""The error counts as level by comparing its means over two runs of this many iterations."""
# Where iterations are costly, so many will do, if the error has fallen and risen by no more than
# these shares. It rises a little while the prior unlearns the noise of the first iterations.
_SHORT_WINDOW, _FLAT = 4, (0.003, 0.012)

AMPLE = 1.5
"""Intensities for each unknown that need little of a prior or a start: three complex patterns."""
HARMLESS_EXCESS = 0.1
"""A share of τ that hides no error worth another pass."""
# Above this variance of ω, all of a denoiser's noise may be the solver's own error.
_EMERGED = 0.2
# Below this one, even an exact intensity leaves τ close to V, so that any more is noise.
_NEAR = 0.05
# The solver's own share of τ, below which the noise has the say. It is one for exact data.
_OWN_SHARE = 0.6
# A pass that leaves more of τ has stopped gaining quickly. Three exact patterns leave 0.43.
_SLOW = 0.6
# The share of τ that is not worth another pass and another denoising: 1 to 3% of the error. The
# prior's call itself adds about 2% to what is foreseen, so the limit after it is higher.
_NEGLIGIBLE, _NEGLIGIBLE_AFTER = 0.05, 0.07
# An error that has just risen by more than this factor was underestimated, and may still be.
_RISE = 1.03
# An excess that has just fallen by this share of itself is still error, which verdicts count.
_WANING = 0.5


def progress(variances: Array, *, noiseless: bool, denoised: bool = False) -> Progress:
    """How the solve stands, from the `MESSAGE_VARIANCES` of its rows and the kind of channel.

    ``denoised`` says that the variances include what the prior has just gained.
    """
    foreseen = ~np.isnan(variances["next_r"])
    own = np.where(foreseen, variances["omega"], variances["used"])
    promised = np.where(foreseen, variances["next_r"], variances["r"])
    own_share = np.where(own < _EMERGED, own / promised, 1)
    near = variances["used"] + variances["excess"] < _NEAR
    settling = foreseen & near & (own_share < _OWN_SHARE)
    if noiseless:
        settling &= _has_excess(variances)
    # Each gain in τ comes back, times the solver's own share, in the pass after.
    to_come = (1 - promised / variances["r"]) / (1 - np.minimum(own_share, _OWN_SHARE))
    negligible = _NEGLIGIBLE_AFTER if denoised else _NEGLIGIBLE
    return Progress(own_share, settling, passing=settling & (np.abs(to_come) > negligible))


def _has_excess(variances: Array) -> Array:
    return np.asarray(variances["excess"] > HARMLESS_EXCESS * variances["r"])


def is_slowing(variances: Array) -> Array:
    """Whether passes alone gain so little that a learned prior would save more than it costs."""
    return np.asarray(variances["next_r"] > _SLOW * variances["r"])


def promises_little(variances: Array, state: Progress, earlier: Array, errors: Array) -> Array:
    """Whether the noise has the say, and all further passes would hardly lower the error.

    ``earlier`` are the variances of the iteration before.
    """
    steady = errors[:, -1] < _RISE * errors[:, -2]
    # Error that theory has missed passes for noise, and only the next pass shows that it was none.
    fall = earlier["excess"] - variances["excess"]
    steady &= np.abs(fall) < HARMLESS_EXCESS * variances["r"]
    steady &= ~_has_excess(variances) | (fall < _WANING * variances["excess"])
    return np.asarray(state.settling & ~state.passing & steady)


def is_level(errors: Array) -> Array:
    """Whether the error has all but stopped changing. The latest estimate is the last."""
    earlier, recent = errors[:, :WINDOW].sum(axis=1), errors[:, WINDOW:].sum(axis=1)
    # Before the signal has emerged, slow progress is still progress.
    patience = np.where(errors[:, -1] < 0.25, 0.02, 0.002)
    level = np.abs(earlier - recent) <= patience * recent
    if level.any():
        # The two means also match across a hump.
        level &= ~(errors[:, -3:] < 0.95 * errors[:, -4:-1]).all(axis=1)
    return np.asarray(level)


def is_flat(errors: Array) -> Array:
    """Whether an error that has emerged from the start's has stopped falling."""
    changes = errors[:, -_SHORT_WINDOW:] / errors[:, -_SHORT_WINDOW, np.newaxis] - 1
    flat = np.all((changes > -_FLAT[0]) & (changes < _FLAT[1]), axis=1)
    return np.asarray(flat & (errors[:, -1] < 0.25))
