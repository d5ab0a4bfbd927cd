"""Passes of small batches, which find a scan's rough fit much sooner than whole gradients do."""

import math

import numpy as np

from unsquare.operators.windows import SHIFT
from unsquare.optics.windows import LOSS, WindowOptics
from unsquare.solvers.fit.state import OBJECT, Fit

_HELD = 2
"""Passes before the probe moves. Under a clear object it would take up a sample's lattice."""
_GROWING = 10
"""The least passes in which new modes grow. Whole gradients take ten times as many for that."""
_BATCH = 8
# The steps of the object and the probe, and floors under the light on each as shares of the most.
_LONG = 1.1, 0.8, 0.2, 0.1
_SHORT = (0.5, 0.25, 0.7, 0.1), (0.2, 0.1, 0.7, 0.1)
_MOMENTUM = 0.85
"""From pass to pass. After twenty passes in simulations, the error is half of that without it."""
_WORTH, _FRAMES = 0.02, 300
"""Long steps go on while the passes over so many frames take that share off the loss."""


def swept(optics: WindowOptics, fit: Fit, most: int = 40, *, growing: bool = False) -> Fit:
    """Long steps find the way, and then short ones shed the noise of the batches.

    ``growing`` says that the fit has found its object, and has been given faint new modes.
    """
    share, last, losses = len(optics.used) / optics.A.pattern_count, fit, []
    patience = math.ceil(_FRAMES / len(optics.used))
    # What follows needs a few passes too.
    for count in range(int(np.clip(optics.budget.left[0] / share / 2, 1, most))):
        momentum = min(_MOMENTUM, max(count - 1, 0) / (count + 2))
        ahead = {
            name: fit[name] + momentum * (fit[name] - last[name]) for name in (OBJECT, "probe")
        }
        is_held = count < _HELD and not growing
        last, (fit, loss) = fit, _sweep(optics, fit.with_values(ahead), _LONG, is_held=is_held)
        losses.append(loss)
        if (
            len(losses) > max(patience, _GROWING if growing else 0)
            and not loss < (1 - _WORTH) * losses[-1 - patience]
        ):
            break
    for steps in _SHORT:
        fit = _sweep(optics, fit, steps)[0]
    return fit


def _sweep(
    optics: WindowOptics, fit: Fit, steps: tuple[float, ...], *, is_held: bool = False
) -> tuple[Fit, float]:
    """The fit after one pass, and the loss that its batches have met."""
    if not optics.budget.allows(len(optics.used) / optics.A.pattern_count):
        return fit, np.inf
    if is_held or "probe" not in fit.free:
        steps = steps[0], 0, *steps[2:]
    table = optics.table(fit, optics.rng.permutation(optics.used), 1)
    table[:, SHIFT] = 0
    optics.claim(len(table))
    canvas, modes, data = (
        fit[OBJECT].copy(),
        fit["probe"].copy(),
        optics.recording(fit, poisson=False),
    )
    sums = optics.A.native.sweep(canvas, modes, table, data, _BATCH, steps, optics.backend.threads)
    if not (np.isfinite(modes).all() and modes.any()):
        return fit, np.inf
    optics.budget.show(fit := fit.with_values({OBJECT: canvas, "probe": modes}))
    return fit, float(sums[:, LOSS].sum())
