"""The prior's denoiser on a least-squares fit, for an operator on which message passing fails."""

from dataclasses import replace

import numpy as np

from unsquare.solvers.methods.base import Step, Steps
from unsquare.solvers.problem import Problem
from unsquare.solvers.starts import Start

# A prior that learns as it goes needs a few calls, and "auto" waits for one without progress.
_CALLS = 4


def denoised(problem: Problem, start: Start, error: float, variance: float) -> Steps:
    """The start is taken as x plus white noise of that relative ``error``.

    ``variance`` is that of the fit's fields, which stays as it is.
    """
    prior, signals, beam = problem.prior_in_light
    assert prior is not None
    noisy = start.x if beam is None else start.x * beam.amplitude
    # That of a point with the mean light. Dimmer ones have more, and keep some of it.
    noise = np.full(len(noisy), error**2 / problem.noise_gain)
    denoise, clean = prior.denoiser(signals, problem.units), np.empty_like(noisy)
    for _ in range(_CALLS):
        alpha = denoise(noisy, noise, clean, np.arange(len(noisy)))
    x = clean if beam is None else beam.slow.whiten(clean)
    fit, known = Step.at(problem, x, np.ones(len(x), bool)), np.full(len(x), variance)
    yield replace(fit, error=error * np.sqrt(np.clip(alpha, 0, 1)), variance=known, excess=known)
