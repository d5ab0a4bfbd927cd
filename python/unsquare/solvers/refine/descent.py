"""L-BFGS on the object and the instrument together, each in the metric of its own light."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unsquare._arrays import Array, DType
from unsquare.operators.gram import Gram, Identity
from unsquare.operators.windows import EXPOSURE, INDEX, NOISE, REST, SHIFT, intensity
from unsquare.priors import variation
from unsquare.solvers.methods.lbfgs import lbfgs
from unsquare.solvers.refine import scan as sums
from unsquare.solvers.refine.scan import MARGIN, Fit, Scan

KNEE = 0.02
_DIM = 0.02
_LEAST_SEEN = 1e-3
_PUPIL_DEGREE = 8
_MOST_WAVES = 128
_SHAKE = 0.2
_PATIENCE = 4


@dataclass(frozen=True)
class _Part:
    """A linear map from unknowns of unit stiffness to a change in one thing, and its adjoint."""

    size: int  # In real numbers.
    change: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]


def _scaled(scales: Array, like: Array) -> _Part:
    real = like.real.dtype
    scales = np.asarray(scales, real)
    return _Part(
        like.size * like.itemsize // real.itemsize,
        lambda u: u.view(like.dtype).reshape(like.shape) * scales,
        lambda gradient: (gradient * scales).astype(like.dtype, copy=False).ravel().view(real),
    )


def _smooth_pupil(pupil: Array, light: Array) -> _Part:
    """The pupil times polynomials. A free one would take on the grid of the lamps.

    The first three, a factor and a tilt, would only trade with the object.
    """
    inside = np.nonzero(pupil)
    rows, columns = (2 * (i - i.min()) / max(np.ptp(i), 1) - 1 for i in inside[1:])
    table = np.polynomial.legendre.legvander2d(rows, columns, [_PUPIL_DEGREE] * 2)
    degrees = np.add.outer(*[np.arange(_PUPIL_DEGREE + 1)] * 2).ravel()
    kept = np.argsort(degrees, kind="stable")[
        : min(np.sum(degrees <= _PUPIL_DEGREE), len(rows) // 4)
    ]
    root = np.sqrt(light[inside[1:]]) * np.abs(pupil[inside])
    basis = (np.linalg.qr(table[:, kept] * root[:, None])[0][:, 3:] / root[:, None]).astype(
        pupil.real.dtype
    )

    def change(u: Array) -> Array:
        moved = np.zeros_like(pupil)
        moved[inside] = pupil[inside] * np.einsum("ia,a", basis, u.view(pupil.dtype))
        return moved

    def adjoint(gradient: Array) -> Array:
        turned = gradient[inside] * pupil[inside].conj()
        return np.asarray(np.einsum("ia,i", basis, turned).view(basis.dtype))

    return _Part(2 * basis.shape[1], change, adjoint)


def _between(left: Array, middle: Array, right: Array) -> Array:
    """leftᵀ · middle · right, without BLAS, whose threads would spin while the core's work."""
    narrow = np.einsum("ia,ij->aj", left, np.ascontiguousarray(middle))
    return np.asarray(np.einsum("aj,jb->ab", narrow, np.ascontiguousarray(right)))


def _scattered(places: Array, scales: Array, real: DType) -> _Part:
    """Lamps' brightnesses, with no trend across them. That would trade with the spectrum's fall."""
    rows, columns = (2 * (places - places.min(axis=0)) / (np.ptp(places, axis=0) + 1) - 1).T
    trends = np.polynomial.legendre.legvander2d(rows, columns, [3, 3]) * scales[:, np.newaxis]
    basis = np.linalg.qr(trends)[0][:, : len(places) // 2]

    def without(values: Array) -> Array:
        return np.asarray(values - basis @ (values @ basis))

    return _Part(
        len(places), lambda u: scales * without(u), lambda g: without(scales * g).astype(real)
    )


def _slow_phase(canvas: Array, beam: Array, light: Array) -> _Part:
    """Longer steps for phases that vary over more than a probe, which a far field hardly sees."""
    axes, blurs = [], []
    for axis, n in enumerate(canvas.shape):
        profile = beam.sum(axis=1 - axis) / beam.sum()
        at = np.arange(len(profile))
        width = math.sqrt(profile @ (at - profile @ at) ** 2 + 0.25)
        waves = np.pi / n * np.arange(min(math.ceil(0.5 * n / width) + 1, n, _MOST_WAVES))
        cosines = np.cos(np.outer(np.arange(n) + 0.5, waves))
        axes.append((cosines / np.linalg.norm(cosines, axis=0)).astype(canvas.real.dtype))
        blurs.append((waves * width) ** 2)
    share = np.maximum(-np.expm1(-np.add.outer(*blurs)), _LEAST_SEEN)
    share[0, 0] = 1
    power = light * np.abs(canvas) ** 2
    gains = np.sqrt((1 / share - 1) * power.sum() / np.sum(power**2)).astype(canvas.real.dtype)
    turned, backward = 1j * canvas, -1j * canvas.conj()
    return _Part(
        gains.size,
        lambda u: turned * _between(axes[0].T, u.reshape(gains.shape) * gains, axes[1].T),
        lambda g: (_between(axes[0], (g * backward).real, axes[1]) * gains).ravel(),
    )


def place_stiffness(scan: Scan, fit: Fit, rows: Array) -> Array:
    """Of each frame's loss against a move along one axis."""
    steepness = intensity(variation.slopes(fit.canvas)) / 4
    found = scan.overlaps(fit, rows).weigh(steepness, intensity(fit.modes)) * fit.exposure[rows]
    least = 1e-5 * scan.frames.levels[rows] * scan.frames.counts[rows]
    return np.asarray(np.maximum(found, least) + (0 if scan.is_spectral else found.mean() / 2))


class Objective:
    """The loss of some frames, as `lbfgs` wants it, around a fit.

    With ``noise``, each frame's amplitudes get that much more and the prior is shaken alike, so
    that the minimum moves as far as the data leave it free to. If ``still``, the canvas stays.
    """

    delta = 1.0
    count = np.ones(1)
    gram: Gram = Identity()

    def __init__(
        self, scan: Scan, fit: Fit, rows: Array, noise: Array | None = None, *, still: bool = False
    ) -> None:
        self.scan, self.fit, self.backend, self.budget = scan, fit, scan.backend, scan.meter
        self._table = scan.usual_table(fit, rows)
        self._rows = rows = self._table[:, INDEX].astype(int)
        self._moving, self._by_place = (SHIFT, sums.BY_SHIFT) if fit.exact else (REST, sums.BY_REST)
        # Frames with one shift would share one derivative.
        self._table[:, SHIFT] += 1e-9 * fit.exact * (1 + rows[:, np.newaxis])
        if noise is not None:
            self._table[:, NOISE] = noise[rows]
        self._parts: dict[str, _Part] = {}
        self._shaken: variation.Shaken | None = None
        self._weight, real = 0.0, scan.A.real_dtype
        if not still:
            self._add_canvas_and_probe(shaken=noise is not None)
        each = np.zeros(len(rows), real)
        if "positions" in fit.learned:
            scales = place_stiffness(scan, fit, rows)[:, np.newaxis] ** -0.5
            self._parts["positions"] = _scaled(scales, np.c_[each, each])
        power = np.maximum(scan.frames.levels * scan.frames.counts, 1e-9)[rows]
        if "exposure" in fit.learned:
            smooth = scan.is_spectral and not still
            self._parts["exposure"] = (
                _scattered(fit.places[rows], 2 / np.sqrt(power), real)
                if smooth
                else _scaled(2 / np.sqrt(power), each)
            )
        if "background" in fit.learned:
            bent = scan.sums(fit, np.sort(rows)[::8])[:, sums.BACKGROUND_STIFFNESS].mean() * len(
                rows
            )
            self._parts["background"] = _scaled(
                np.minimum(bent**-0.5 / fit.background, 1), each[:1]
            )
        self._ends = np.cumsum([part.size for part in self._parts.values()])

    def _add_canvas_and_probe(self, *, shaken: bool) -> None:
        scan, fit = self.scan, self.fit
        overlaps, beam = scan.overlaps(fit, self._rows), intensity(fit.modes)
        light, image = np.maximum(overlaps.scatter(beam), 0), scan.image(fit.canvas)
        size = size_of(scan, fit, light)
        self._weight, self._knee = fit.smoothness * fit.noise / size, KNEE * size
        self._norm = float(beam.sum())
        stiffness = light + _DIM * light.max() + self._weight / self._knee / 2
        inside = 1 if not scan.is_spectral else np.abs(scan.canvas_of(_point(image))) > 0
        self._parts["canvas"] = _scaled(inside / np.sqrt(stiffness), fit.canvas)
        if scan.is_far:
            self._parts["phase"] = _slow_phase(fit.canvas, beam, light)
        if "probe" in fit.learned:
            on_probe = np.maximum(overlaps.gather(np.abs(fit.canvas) ** 2), 0)
            on_probe += _DIM * (on_probe.mean() if scan.is_spectral else on_probe.max())
            self._parts["probe"] = (
                _smooth_pupil(fit.modes, on_probe)
                if scan.is_spectral
                else _scaled(on_probe**-0.5, fit.modes)
            )
        if shaken and self._weight:
            self._shaken = variation.Shaken.at(
                image, self._knee, _SHAKE * fit.noise / self._weight, scan.rng
            )

    def zero(self) -> Array:
        return self.backend.zeros(1, int(self._ends[-1]), self.scan.A.real_dtype)

    def moved(self, u: Array) -> tuple[Fit, Array]:
        """The fit that those unknowns stand for, and its table."""
        pieces = zip(self._parts.items(), np.split(u[0], self._ends[:-1]), strict=True)
        changes = {name: part.change(piece) for (name, part), piece in pieces}
        fit, table = self.fit, self._table.copy()
        places, exposure = fit.places.copy(), fit.exposure.copy()
        canvas = fit.canvas + changes["canvas"] if "canvas" in changes else fit.canvas
        if "phase" in changes:
            canvas += changes["phase"]
        places[self._rows] += (moves := np.clip(changes.get("positions", 0), -MARGIN, MARGIN))
        table[:, self._moving] += moves
        exposure[self._rows] *= np.exp(np.clip(changes.get("exposure", 0), -3, 3))
        table[:, EXPOSURE] = exposure[self._rows]
        background = fit.background * math.exp(min(np.sum(changes.get("background", 0)), 5))
        modes = fit.modes + changes["probe"] if "probe" in changes else fit.modes
        return replace(
            fit, canvas=canvas, modes=modes, places=places, exposure=exposure, background=background
        ), table

    def gradient(self, at: Array, out: Array, loss_name: str) -> Array:
        (fit, table), scan = self.moved(at), self.scan
        of_canvas = np.empty_like(fit.canvas)
        of_modes = np.empty_like(fit.modes) if "probe" in self._parts or fit.exact else None
        totals = scan.run(fit, table, of_canvas, of_modes)
        loss = float(totals[:, sums.LOSS].sum())
        if self._weight:
            # Times the probe's norm, or the object would shrink and the probe grow for ever.
            growth = math.sqrt(float(np.sum(intensity(fit.modes))) / self._norm)
            rough, slope = (self._shaken or variation.variation)(scan.image(fit.canvas), self._knee)
            of_canvas += scan.canvas_of(slope) * (self._weight * growth)
            loss += self._weight * growth * rough
            if of_modes is not None:
                of_modes += fit.modes * (self._weight * rough / (2 * growth * self._norm))
        # Halves, as the derivatives by the conjugates are.
        gradients = {
            "canvas": of_canvas,
            "phase": of_canvas,
            "probe": of_modes,
            "positions": totals[:, self._by_place] / 2,
            "exposure": totals[:, sums.BY_EXPOSURE] / 2,
            "background": totals[:, sums.BY_BACKGROUND].sum(keepdims=True) * fit.background / 2,
        }
        pieces = [part.adjoint(np.asarray(gradients[name])) for name, part in self._parts.items()]
        np.concatenate(pieces, out=out[0])
        return np.array([[loss]])


def _point(like: Array) -> Array:
    point = np.zeros_like(like)
    point[0, 0] = 1
    return point


def size_of(scan: Scan, fit: Fit, light: Array) -> float:
    """The usual modulus of x."""
    if scan.is_spectral:
        return math.sqrt(np.sum(np.abs(fit.canvas) ** 2) / scan.A.shape[1])
    return math.sqrt(np.sum(light * np.abs(fit.canvas) ** 2) / light.sum())


def descend(
    scan: Scan,
    fit: Fit,
    rows: Array,
    most: int,
    least_fall: float,
    *,
    noise: Array | None = None,
    still: bool = False,
    told: bool = True,
) -> tuple[Fit, bool]:
    """For ``most`` steps, or until a few gain no more than ``least_fall``: then it has settled."""
    if not scan.meter.allows(3):
        return fit, False
    objective = Objective(scan, fit, rows, noise, still=still)
    u, recent, settled = objective.zero(), deque[float](maxlen=_PATIENCE + 1), True
    for step, loss in enumerate(lbfgs(objective, u)):
        recent.append(loss)
        if scan.meter.report is not None and told and noise is None and not still:
            scan.tell(objective.moved(u)[0])
        if step >= _PATIENCE and recent[0] - loss <= least_fall:
            break
        if step >= most or not scan.meter.allows(2):
            settled = False
            break
    return objective.moved(u)[0], settled
