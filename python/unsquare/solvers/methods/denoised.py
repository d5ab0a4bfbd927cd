"""The prior's denoiser on a least-squares fit, for an operator on which message passing fails."""

from dataclasses import replace

import numpy as np

from unsquare.solvers.methods.base import Step, Steps
from unsquare.solvers.problem import Problem
from unsquare.solvers.starts import Start

# A prior that learns as it goes needs a few calls, and "auto" waits for one that brings no progress.
_CALLS = 4


def denoised(problem: Problem, start: Start, error: float, variance: float) -> Steps:
    """The start is taken as x plus white noise of that relative ``error``.

    ``variance`` is that of the fit's fields, which stays as it is.
    """
    prior, gram, dots = problem.plan.prior, problem.gram, problem.backend.dots
    assert prior is not None
    # A fit's noise is even in x times the root of the light, and is a random operator's there.
    beam = gram.beam if prior.adaptive else None
    light = beam.slow if beam else gram if gram.smooth else None
    noisy = start.x if light is None else light.whiten(light.multiply(start.x, problem.backend))
    signals = problem.signals if beam is None else replace(problem.signals, beam=beam.amplitude)
    noise = error**2 * dots(noisy, noisy) / noisy.shape[1]
    if light is not None:
        noise /= problem.noise_gain / (1 if beam is None else beam.fine.mean(np.reciprocal))
    denoise, clean = prior.denoiser(signals, problem.units), np.empty_like(noisy)
    for _ in range(_CALLS):
        alpha = denoise(noisy, noise, clean, np.arange(len(noisy)))
    x = clean if light is None else light.whiten(clean)
    fit, known = Step.at(problem, x, np.ones(len(x), bool)), np.full(len(x), variance)
    yield replace(fit, error=error * np.sqrt(np.clip(alpha, 0, 1)), variance=known, excess=known)
