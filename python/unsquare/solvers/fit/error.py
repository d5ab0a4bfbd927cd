"""How far out a fit may be: data are made from it, and solved again as the real ones were."""

from dataclasses import replace

import numpy as np
import scipy

from unsquare._arrays import Array
from unsquare.solvers.fit import limits
from unsquare.solvers.fit.findings import Findings, Request, Spread
from unsquare.solvers.fit.gauge import difference, image_slopes
from unsquare.solvers.fit.slow_directions import slow_error
from unsquare.solvers.fit.stages import Stages
from unsquare.solvers.fit.state import OBJECT
from unsquare.solvers.verdict.rings import ring_correlation


def measured(found: Findings, request: Request) -> Spread:
    experiment, spreads = found.experiment, []
    prior = request.prior if request.insists or experiment.trusts_prior else None
    request = Request(frozenset(), frozenset(), prior, True, request.tol)
    while True:
        before = experiment.budget.spent[0]
        spreads.append(_rehearsed(found, request))
        squared, kept = np.mean([one[:2] for one in spreads], axis=0).tolist()
        # An error far above the misfit lies in a few slow waves, of which one draw says little.
        is_lopsided = max(limits.LOPSIDED * found.misfit.held, request.tol**2) < squared < 1
        has_time = experiment.budget.allows(1.5 * (experiment.budget.spent[0] - before))
        agree = len(spreads) > 1 and abs(spreads[-1].squared - squared) < limits.SLIGHT * squared
        if agree or not (is_lopsided and has_time) or len(spreads) == limits.MOST_TRIES:
            slow = slow_error(experiment, found.fit, limits.SLIGHT * squared**0.5)
            return spreads[0]._replace(squared=squared + slow**2, kept=kept)


def _rehearsed(found: Findings, request: Request) -> Spread:
    rehearsal = found.experiment.rehearsal(found.misfit)
    experiment, truth, view = rehearsal.experiment, rehearsal.truth, rehearsal.view
    start = rehearsal.start if request.prior else replace(rehearsal.start, smoothness=0)
    stages = Stages(experiment, request, limits.LOOSE, most_noise=truth.noise)
    again = stages.settle(experiment.opening(start))
    # A prior that is not learned may be tied to the shape of the whole x.
    is_whole = truth[OBJECT].shape == found.fit[OBJECT].shape
    if found.variance and request.prior is not None and (is_whole or request.prior.learned):
        again = stages.informed(again)
    at_first, change = (difference(experiment, truth, one, view) for one in (start, again.fit))
    image = experiment.image(truth)
    # A rehearsal's truth lacks the detail that the prior has removed.
    unseen = limits.UNSEEN_BIAS * found.variance / (np.mean(np.abs(image[view]) ** 2) + 1e-30)
    kept = np.sum(change * at_first.conj()).real / (np.sum(np.abs(at_first) ** 2) + 1e-30)
    spread = Spread(float(np.sum(np.abs(change) ** 2) + unseen), float(kept) / rehearsal.most_kept)
    if not experiment.has_rings:
        return spread
    agreement, resolution = _agreement(image, change, view)
    return spread._replace(agreement=agreement, resolution=resolution)


def _agreement(image: Array, change: Array, view: Array) -> tuple[Array, float]:
    """The ring correlation that fits to two halves of the data would have, and the resolution.

    With S the power of x in a ring and N that of its error, a half has the error 2N. So they
    correlate by S / (S + 2N), which is also how x + change and x − change do.
    """
    from scipy.ndimage import uniform_filter

    error = np.zeros_like(image)
    error[view] = change * np.linalg.norm(image[view])
    inside = uniform_filter(view.astype(image.real.dtype), 7, mode="constant") > 0.99
    taper = uniform_filter(inside.astype(image.real.dtype), 5)
    # Of the slopes, or strong slow changes would leak through the taper into every ring.
    signal, noise = (scipy.fft.fft2(np.array(image_slopes(v)) * taper) for v in (image, error))
    return ring_correlation(signal + noise, signal - noise, float(view.mean()))
