"""What no frame shows once the probe is free: an origin, a ramp, a factor, and the modes' basis."""

import math
from dataclasses import replace

import numpy as np
import scipy

from unsquare._arrays import Array
from unsquare.operators.light import well_lit
from unsquare.operators.ptychography import DIM
from unsquare.operators.windows import intensity
from unsquare.priors.variation import slopes
from unsquare.solvers.scans import limits
from unsquare.solvers.scans.scan import MARGIN, Fit, Scan


def norm(values: Array) -> float:
    return math.sqrt(np.sum(np.abs(values) ** 2))


def view_of(scan: Scan, fit: Fit, rows: Array) -> Array:
    """The field of view, on the grid of `Scan.image`."""
    if scan.A.is_spectral:
        return np.ones(scan.A.signal_shape, bool)
    view = well_lit(scan.overlaps(fit, rows).scatter(intensity(fit.modes)), DIM)
    return np.pad(view[MARGIN:-MARGIN, MARGIN:-MARGIN], MARGIN)


def orthogonal(modes: Array) -> Array:
    """The same light in orthogonal modes, the strongest first."""
    flat = modes.reshape(len(modes), -1)
    vectors = np.linalg.eigh(np.einsum("ai,bi->ab", flat, flat.conj()))[1][:, ::-1]
    vectors = vectors * np.where(vectors[0] == 0, 1, np.sign(vectors[0]).conj())
    return np.asarray(np.einsum("ab,aij->bij", vectors.conj(), modes), modes.dtype, order="C")


def moved(fit: Fit, shift: Array) -> Fit:
    """The object and the probe together."""

    def move(values: Array) -> Array:
        turns = sum(
            np.ix_(*(t * np.fft.fftfreq(n) for t, n in zip(shift, values.shape[-2:], strict=True)))
        )
        ramp = np.exp(-2j * np.pi * turns).astype(values.dtype)
        return np.asarray(scipy.fft.ifft2(scipy.fft.fft2(values) * ramp), order="C")

    return replace(fit, canvas=move(fit.canvas), modes=move(fit.modes))


def levelled(scan: Scan, fit: Fit, view: Array) -> Fit:
    """With no ramp in the object's phase, which has a mean of zero, and a mean modulus of one."""
    if scan.A.is_spectral or "probe" not in fit.learned:
        return fit
    fit = _without_trend(scan, fit) if "exposure" in fit.learned else fit
    x, ramp = fit.canvas * view, np.zeros(2)
    axes = [np.arange(n) for n in x.shape]

    def tilt(sizes: tuple[int, ...]) -> Array:
        rows, columns = (np.exp(1j * k * np.arange(n)) for k, n in zip(ramp, sizes, strict=True))
        return np.outer(rows, columns).astype(x.dtype)

    ramp[:] = np.angle([np.sum(x[1:] * x[:-1].conj()), np.sum(x[:, 1:] * x[:, :-1].conj())])
    for _ in range(6):  # Newton's method, for the ramp that leaves the largest sum.
        flat = x * tilt(x.shape).conj()
        flat *= np.sign(flat.sum()).conj()
        for axis, at in enumerate(axes):
            weights = np.abs(flat).sum(axis=1 - axis) + 1e-30
            at = at - np.average(at, weights=weights)
            ramp[axis] += np.sum(at * flat.imag.sum(axis=1 - axis)) / (
                np.sum(at**2 * weights) + 1e-30
            )
    canvas = fit.canvas * tilt(x.shape).conj()
    factor = np.abs(canvas[view]).mean() * (np.sign(canvas[view].sum()) or 1)
    modes = orthogonal(fit.modes * tilt(scan.A.pattern_shape) * factor)
    return replace(fit, canvas=canvas / factor, modes=modes)


def trends(places: Array, degree: int) -> Array:
    """Polynomials across the scan, of up to that degree along each axis, as columns."""
    rows, columns = (2 * (places - places.min(axis=0)) / (np.ptp(places, axis=0) + 1) - 1).T
    return np.asarray(np.polynomial.legendre.legvander2d(rows, columns, [degree] * 2))


def _without_trend(scan: Scan, fit: Fit) -> Fit:
    """Exposures that rise steadily across the scan are the same as an object that does."""
    places = fit.places - fit.places[scan.used].mean(axis=0)
    logs = np.log(fit.exposure[scan.used])
    # Across a scan that is a pixel or two wide there is no trend to find.
    spread = places[scan.used].T @ places[scan.used] + len(logs) * np.eye(2)
    slopes = np.linalg.solve(spread, logs @ places[scan.used])

    def rising(shape: tuple[int, ...], sign: int) -> Array:
        sides = (
            np.exp(sign * a / 2 * (np.arange(n) - n / 2))
            for a, n in zip(slopes, shape, strict=True)
        )
        return np.asarray(np.outer(*sides), scan.A.real_dtype)

    middles = fit.places + np.subtract(scan.A.pattern_shape, fit.canvas.shape) / 2
    canvas, modes = (
        fit.canvas * rising(fit.canvas.shape, 1),
        fit.modes * rising(scan.A.pattern_shape, -1),
    )
    return replace(
        fit, canvas=canvas, modes=modes, exposure=fit.exposure * np.exp(-middles @ slopes)
    )


def without_grid(scan: Scan, fit: Fit, rows: Array, view: Array) -> tuple[Fit, float]:
    """On a regular grid, whatever repeats with it may be the probe's or the object's.

    It is given to the probe. Also returns the error that this leaves.
    """
    if scan.A.is_spectral or "probe" not in fit.learned:
        return fit, 0
    from scipy.ndimage import gaussian_filter

    overlaps, beam = scan.overlaps(fit, rows), intensity(fit.modes)
    light, lit = np.maximum(overlaps.scatter(beam), 0), np.maximum(overlaps.gather(view), 0) + 0.1
    light += 1e-3 * light.max()

    def repeating(values: Array) -> tuple[Array, Array]:
        parts = (1, 1j) if values.dtype.kind == "c" else (1,)
        window = sum(part * overlaps.gather(view * (values / part).real) for part in parts) / lit
        spread = sum(part * overlaps.scatter(beam * (window / part).real) for part in parts)
        return window, spread / light

    def size(values: Array) -> float:
        return math.sqrt(np.mean(np.abs(values[view]) ** 2))

    step = math.sqrt(np.count_nonzero(view) / len(rows)) / 2
    weight = gaussian_filter(1.0 * view, step) + 1e-9

    def smoothed(values: Array) -> Array:
        return np.asarray(gaussian_filter(values * view, step) / weight)

    # Slow changes repeat in any scan.
    trial, sizes = scan.rng.standard_normal(view.shape), []
    for _ in range(3):
        trial = repeating(trial)[1]
        sizes.append(size(trial := trial - smoothed(trial)))
    if sizes[2] < limits.REPEATING * sizes[1]:
        return fit, 0
    smooth = smoothed(fit.canvas)
    detail = (
        (fit.canvas - smooth) * smooth.conj() / (np.abs(smooth) ** 2 + 0.01 * size(smooth) ** 2)
    )
    window, pattern = repeating(repeating(detail)[1])
    canvas, modes = fit.canvas * np.exp(-pattern), fit.modes * np.exp(window)
    found = replace(fit, canvas=canvas.astype(scan.A.dtype), modes=modes.astype(scan.A.dtype))
    # By chance, an object repeats as much of its detail as a mean over so many cells keeps.
    return found, size(detail - pattern) / math.sqrt(len(rows))


def difference(scan: Scan, a: Fit, b: Fit, view: Array) -> Array:
    """Over the view, and relative to the second, less what a change of gauge would explain."""
    first, second = (scan.image(fit.canvas) for fit in (a, b))
    x, change = second[view], (first - second)[view]
    directions = [1j * x]
    if b.learned & {"probe", "exposure"}:
        directions.append(x)
    if b.learned >= {"probe", "exposure"} and not scan.A.is_spectral:
        directions += [x * (at - at.mean()).astype(x.real.dtype) for at in np.nonzero(view)]
    if b.learned & {"probe", "positions"}:
        directions += [1j * x * (at - at.mean()).astype(x.real.dtype) for at in np.nonzero(view)]
        back = -slopes(second[::-1, ::-1])[:, ::-1, ::-1]
        directions += list((slopes(second) + back)[:, view])
    basis = np.ascontiguousarray(directions).view(x.real.dtype)
    products = np.einsum("ai,bi->ab", basis, basis, dtype=float)
    sizes = np.sqrt(np.diag(products)) + 1e-30
    along = np.einsum("ai,i", basis, change.view(basis.dtype), dtype=float) / sizes
    weights = np.linalg.lstsq(products / np.outer(sizes, sizes), along, rcond=1e-6)[0] / sizes
    change -= np.einsum("a,ai", weights.astype(basis.dtype), basis).view(x.dtype)
    return np.asarray(change / math.sqrt(np.sum(np.abs(x) ** 2) + 1e-30))
