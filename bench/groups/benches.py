"""Holograms and modulator benches: a pass and a finished image, beside the same in SciPy."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.fft
from tests import benches

import unsquare as us
from unsquare.backends import Cpu

from ..results import OURS, Figure, Row
from ..run import Run, require_agreement
from ..scans import measured
from ..signals import label

MOST_SECONDS = 15
NEAR_BEST = 1.05
FFT = partial(scipy.fft.fft2, workers=2, overwrite_x=True)
IFFT = partial(scipy.fft.ifft2, workers=2, overwrite_x=True)


def rows(run: Run) -> Iterator[Row]:
    for shape, masked in itertools.product(
        run.few([(256, 256), (512, 512), (600, 800), (2048, 2048)]), (False, True)
    ):
        yield one_pass(run, *case(run.shape(*shape), masked)[:2])
    for shape, masked in itertools.product(run.few([(512, 512), (400, 600)]), (False, True)):
        yield from finished(run, *case(run.shape(*shape), masked))
    A, y, x = case(run.shape(512, 512), masked=True, distance=1.01, gain=0.9)
    yield default_call(run, f"{name(A)}, distance 1% off, phase gain 0.9", A, y, x)
    if not run.quick and (file := measured("inline-cell")):
        near, lengths = np.abs(file["distances"]) <= 50e-6, (file["wavelength"], file["pixel"])
        space = benches.space(file["distances"][near], *map(float, lengths))
        y = file["intensities"][near] / file["flat"]
        yield default_call(
            run, "the measured cell, 5 holograms", us.NearField(y.shape[1:], space), y
        )


def case(
    shape: tuple[int, ...], masked: bool, distance: float = 1, gain: float = 1
) -> tuple[us.NearField, np.ndarray, np.ndarray]:
    """Ten thousand photons a pixel, from four distances or behind eight masks of 4 × 4 blocks."""
    x, z, phases = (
        benches.sample(shape),
        6e-3 if masked else benches.DISTANCES,
        benches.shown(shape),
    )
    stated, true = (
        np.exp(1j * k * phases).astype(np.complex64) if masked else None for k in (1, gain)
    )
    y, x = benches.counted(
        us.measure(us.NearField(shape, benches.space(z * distance), masks=true), x), x
    )
    return us.NearField(shape, benches.space(z), masks=stated), y.astype(np.float32), x


def name(A: us.NearField) -> str:
    kind = "holograms" if A.masks is None else "masks"
    return f"{A.pattern_count} {kind} of {label(A.signal_shape)}"


class ByHand:
    """The model in SciPy: single precision, both cores, and in place wherever it can be."""

    def __init__(self, A: us.NearField, y: np.ndarray) -> None:
        self.masks, self.amplitudes = A.masks, np.sqrt(y)
        self.transfer = A.propagation.transfer(A.signal_shape).astype(np.complex64)
        self.back, self.unmask = self.transfer.conj(), None if A.masks is None else A.masks.conj()

    def projected(self, x: np.ndarray, frames: slice = slice(None)) -> np.ndarray:
        """The mean over those frames of x with the measured amplitudes: x − gradient / L."""
        planes = frames if len(self.transfer) > 1 else slice(None)
        if self.masks is None:
            z = FFT(x.copy()) * self.transfer[planes]
        else:
            z = FFT(self.masks[frames] * x)
            z *= self.transfer[planes]
        z = IFFT(z)
        factors = np.abs(z)
        z *= np.divide(self.amplitudes[frames], factors, out=factors)
        z = FFT(z)
        z *= self.back[planes]
        if self.unmask is None:
            return IFFT(z.mean(axis=0))
        z = IFFT(z)
        z *= self.unmask[frames]
        return z.mean(axis=0)

    def in_turn(self, x: np.ndarray) -> np.ndarray:
        for frame in range(len(self.amplitudes)):
            x = self.projected(x, slice(frame, frame + 1))
        return x


def one_pass(run: Run, A: us.NearField, y: np.ndarray) -> Row:
    backend, peer = Cpu(2), ByHand(A, y)
    x = benches.sample(A.signal_shape, 1).astype(np.complex64) * 100
    rule = backend.gradient_rule("amplitude", A.to_packed(y.reshape(1, -1), np.nan, backend))
    out = np.empty((1, x.size), np.complex64)
    ours = partial(A.run_pass, rule, x.reshape(1, -1), out, 1, backend)
    ours()
    require_agreement(
        {OURS: lambda: x - out.reshape(x.shape) / len(y), "SciPy": partial(peer.projected, x)}
    )
    times = run.race({OURS: ours, "SciPy": partial(peer.projected, x)})
    return Row(
        f"{name(A)}, a pass",
        times[OURS],
        [Figure("SciPy", times["SciPy"] / times[OURS], at_least=5)],
    )


def default_call(
    run: Run, case: str, A: us.NearField, y: np.ndarray, x: np.ndarray | None = None
) -> Row:
    result = us.reconstruct(A, y)
    outcome = (
        Figure("residual", result.residual)
        if x is None
        else Figure("error", benches.error(result, x))
    )
    figures = [Figure("passes", result.passes), outcome, Figure("estimate", result.error_estimate)]
    note = "" if result.converged else "not converged"
    return Row(f"{case}, the default call", run.time(partial(us.reconstruct, A, y)), figures, note)


def finished(run: Run, A: us.NearField, y: np.ndarray, x: np.ndarray) -> Iterator[Row]:
    """Gerchberg and Saxton's projections are timed to near their own best, which is above ours."""
    peer, most = ByHand(A, y), 0.05 if run.quick else MOST_SECONDS
    courses = {
        "averaged": follow(peer.projected, y, x, most),
        "in turn": follow(peer.in_turn, y, x, most),
    }
    goal = NEAR_BEST * min(course[:, 1].min() for course in courses.values())
    seconds, kind = min(
        (course[np.argmax(course[:, 1] <= goal), 0], kind)
        for kind, course in courses.items()
        if course[:, 1].min() <= goal
    )
    note = f"projections, {kind}: {goal:.2g} in {seconds:.2f} s"
    for passes in range(5, 40):
        call = partial(us.reconstruct, A, y, prior="flat", refine=(), max_passes=passes)
        if benches.error(call(), x) <= goal:
            break
    rough = Row(
        f"{name(A)}, to the projections' best",
        run.time(call),
        [Figure("passes", passes), Figure("error", benches.error(call(), x), at_most=goal)],
    )
    for row in rough, default_call(run, name(A), A, y, x):
        yield Row(
            row.case,
            row.seconds,
            [Figure("SciPy", seconds / row.seconds, at_least=10), *row.figures],
            "; ".join(filter(None, [row.note, note])),
        )


def follow(
    step: Callable[[np.ndarray], np.ndarray], y: np.ndarray, truth: np.ndarray, most: float
) -> np.ndarray:
    """Rows of seconds and error, until the time is up or the error has stopped falling."""
    x, seconds, course = np.full(truth.shape, np.sqrt(y.mean()), np.complex64), 0.0, []
    while seconds < most:
        start = time.perf_counter()
        for _ in range(1 + len(course) // 20):
            x = step(x)
        seconds += time.perf_counter() - start
        course.append((seconds, us.relative_error(x, truth)))
        if len(course) > 5 and course[-1][1] > 0.9995 * course[-5][1]:
            break
    return np.array(course)
