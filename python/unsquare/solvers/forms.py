"""Forms of a problem that are easier to solve, or that read its data in another way."""

from dataclasses import replace

import numpy as np

from unsquare._arrays import Array, working_dtype
from unsquare.channels import Noiseless
from unsquare.channels.learn import Noise
from unsquare.solvers.problem import Problem


def with_even_rows(problem: Problem) -> Problem:
    """With the rows of A scaled to one norm, and y with them; or as it is, if they nearly are."""
    A, backend, saturated = problem.A, problem.backend, problem.saturated
    inner, weights = A.conditioned()
    if weights is None:
        return problem
    factors = np.where(weights > 0, weights, np.nan).astype(inner.real_dtype)
    y = inner.to_packed(A.from_packed(problem.y, backend) * factors, np.nan, backend)
    if saturated is not None:
        saturated = inner.to_packed(A.from_packed(saturated, backend).astype(y.dtype), 0, backend)
    return _with_data(replace(problem, A=inner, saturated=saturated), y)


def with_signals(problem: Problem, *, real: bool) -> Problem:
    signals = replace(problem.signals, dtype=working_dtype(problem.signals.dtype, real=real))
    return replace(problem, real=real, signals=signals, report=None)


def _as_complex(problem: Problem) -> Problem | None:
    asked = problem.real and not (problem.plan.prior and problem.plan.prior.real)
    return with_signals(problem, real=False) if asked else None


def _as_amplitudes(problem: Problem) -> Problem | None:
    """Those have less contrast than speckle."""
    if problem.A.is_random and problem.moments[1][0] > 2:
        return None
    return _with_data(replace(problem, report=None), np.square(problem.y))


READINGS = {"amplitudes": _as_amplitudes, "complex": _as_complex}


def _with_data(problem: Problem, y: Array) -> Problem:
    count = np.count_nonzero(~np.isnan(y), axis=1)
    mean = np.nansum(y, axis=1, dtype=float) / np.maximum(count, 1)
    mean = np.where(mean > 0, mean, 1)
    y /= mean[:, np.newaxis].astype(y.dtype)
    noise = Noise(Noiseless, np.zeros(len(y)))
    return replace(problem, y=y, count=count, mean=problem.mean * mean, noise=noise)
