"""Unknowns in which the loss of a scan is about equally stiff every way, as L-BFGS needs."""

import math

import numpy as np

from unsquare._arrays import Array, DType
from unsquare.operators.windows import intensity
from unsquare.priors import variation
from unsquare.solvers.joint import Part, scaled
from unsquare.solvers.scans.gauge import trends
from unsquare.solvers.scans.scan import BACKGROUND_STIFFNESS, Fit, Scan

_DIM = 0.02  # Of the most light. Where there is less, steps are no longer for it.
_PUPIL_DEGREE = 8
_LEAST_SEEN = 1e-3, 1e-2  # Of a slow phase, in the far and the near field.
_MOST_WAVES = 128


def smooth_pupil(pupil: Array, light: Array) -> Part:
    """The pupil times polynomials. A free one would take on the grid of the lamps.

    The first, a factor, would only trade with the object.
    """
    inside = np.nonzero(pupil)
    rows, columns = (2 * (i - i.min()) / max(np.ptp(i), 1) - 1 for i in inside[1:])
    table = np.polynomial.legendre.legvander2d(rows, columns, [_PUPIL_DEGREE] * 2)
    degrees = np.add.outer(*[np.arange(_PUPIL_DEGREE + 1)] * 2).ravel()
    kept = np.argsort(degrees, kind="stable")[
        : min(np.sum(degrees <= _PUPIL_DEGREE), len(rows) // 4)
    ]
    root = np.sqrt(light[inside[1:]]) * np.abs(pupil[inside])
    basis = (np.linalg.qr(table[:, kept] * root[:, None])[0][:, 1:] / root[:, None]).astype(
        pupil.real.dtype
    )

    def change(u: Array) -> Array:
        moved = np.zeros_like(pupil)
        moved[inside] = pupil[inside] * np.einsum("ia,a", basis, u.view(pupil.dtype))
        return moved

    def adjoint(gradient: Array) -> Array:
        turned = gradient[inside] * pupil[inside].conj()
        return np.asarray(np.einsum("ia,i", basis, turned).view(basis.dtype))

    return Part(2 * basis.shape[1], change, adjoint)


def _between(left: Array, middle: Array, right: Array) -> Array:
    """leftᵀ · middle · right, without BLAS, whose threads would spin while the core's work."""
    narrow = np.einsum("ia,ij->aj", left, np.ascontiguousarray(middle))
    return np.asarray(np.einsum("aj,jb->ab", narrow, np.ascontiguousarray(right)))


def scattered(places: Array, scales: Array, real: DType) -> Part:
    """Exposures with no trend across the places. That would trade with one in the canvas."""
    basis = np.linalg.qr(trends(places, 3) * scales[:, np.newaxis])[0][:, : len(places) // 2]

    def without(values: Array) -> Array:
        return np.asarray(values - basis @ (values @ basis))

    return Part(
        len(places), lambda u: scales * without(u), lambda g: without(scales * g).astype(real)
    )


def slow_phase(scan: Scan, fit: Fit, values: Array, light: Array) -> Part:
    """Longer steps for phases that vary slowly, which a frame hardly sees.

    A wave of phase moves light sideways. That shows once it is moved by the size of its grains or,
    in the near field, of the wave itself.
    """
    beam, fresnel = intensity(fit.modes), 0.0
    if (space := scan.A.propagation) is not None:
        fresnel = space.spread(abs(np.mean(space.distance)))
        beam = np.fft.fftshift(intensity(np.fft.fft2(fit.modes)))
    axes, blurs, turns = [], [], []
    for axis, n in enumerate(light.shape):
        profile = beam.sum(axis=1 - axis) / beam.sum()
        at = np.arange(len(profile))
        width = math.sqrt(profile @ (at - profile @ at) ** 2 + 0.25) * (fresnel / len(at) or 1)
        waves = np.pi / n * np.arange(min(n, _MOST_WAVES))
        blur, turn = (waves * width) ** 2, fresnel * waves**2 / (4 * np.pi)
        slow = blur + turn**2 < 2.5
        cosines = np.cos(np.outer(np.arange(n) + 0.5, waves[slow]))
        axes.append((cosines / np.sqrt(np.sum(cosines**2, axis=0))).astype(values.real.dtype))
        blurs.append(blur[slow])
        turns.append(turn[slow])
    share = -np.expm1(-np.add.outer(*blurs) - np.add.outer(*turns) ** 2)
    share = np.maximum(share, _LEAST_SEEN[bool(fresnel)])
    share[0, 0] = 1
    power = light * intensity(layers := values.reshape(-1, *light.shape))
    gains = np.sqrt((1 / share - 1) * power.sum() / np.sum(power**2)).astype(values.real.dtype)
    turned, backward = 1j * values, -1j * layers.conj()
    return Part(
        gains.size,
        lambda u: turned * _between(axes[0].T, u.reshape(gains.shape) * gains, axes[1].T),
        lambda g: (_between(axes[0], (g * backward).real.sum(axis=0), axes[1]) * gains).ravel(),
    )


def place_stiffness(scan: Scan, fit: Fit, rows: Array) -> Array:
    """Of each frame's loss against a move along one axis."""
    steepness = intensity(variation.slopes(fit.canvas)) / 4
    found = scan.overlaps(fit, rows).weigh(steepness, intensity(fit.modes)) * fit.exposure[rows]
    least = 1e-5 * scan.frames.levels[rows] * scan.frames.counts[rows]
    return np.asarray(np.maximum(found, least) + (0 if scan.A.is_spectral else found.mean() / 2))


def canvas_and_probe(
    scan: Scan, fit: Fit, rows: Array, light: Array, prior: float
) -> dict[str, Part]:
    """``light`` is that of those frames on the canvas, and ``prior`` the stiffness that it adds."""
    inside = scan.band(fit) if scan.A.is_spectral else 1
    parts = {"canvas": scaled(inside / np.sqrt(light + _DIM * light.max() + prior), fit.canvas)}
    if not scan.A.is_spectral:
        parts["phase"] = slow_phase(scan, fit, fit.canvas, light)
    if "probe" not in fit.learned:
        return parts
    on_probe = np.maximum(scan.overlaps(fit, rows).gather(np.abs(fit.canvas) ** 2), 0)
    if scan.A.is_spectral:
        return parts | {"probe": smooth_pupil(fit.modes, on_probe + _DIM * on_probe.mean())}
    on_probe += _DIM * on_probe.max()
    parts["probe"] = scaled(on_probe**-0.5, fit.modes)
    return parts | (
        {} if scan.A.is_far else {"probe phase": slow_phase(scan, fit, fit.modes, on_probe)}
    )


def instrument(scan: Scan, fit: Fit, rows: Array, *, alone: bool) -> dict[str, Part]:
    """The rest. They are ``alone`` if the canvas does not move."""
    each, parts = np.zeros(len(rows), scan.A.real_dtype), {}
    if "positions" in fit.learned:
        parts["positions"] = scaled(
            place_stiffness(scan, fit, rows)[:, np.newaxis] ** -0.5, np.c_[each, each]
        )
    if "exposure" in fit.learned:
        scales = 2 / np.sqrt(np.maximum(scan.frames.levels * scan.frames.counts, 1e-9)[rows])
        trades = not (alone or fit.drifts)
        parts["exposure"] = (
            scattered(fit.places[rows], scales, each.dtype) if trades else scaled(scales, each)
        )
    if "background" in fit.learned:
        stiffness = scan.sums(fit, np.sort(rows)[::8])[:, BACKGROUND_STIFFNESS].mean() * len(rows)
        parts["background"] = scaled(np.minimum(stiffness**-0.5 / fit.background, 1), each[:1])
    return parts
