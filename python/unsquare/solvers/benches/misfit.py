"""What a fit leaves in the measurements that it has seen, and in those that it has not."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import sample_step
from unsquare.solvers.benches import limits
from unsquare.solvers.benches.bench import Bench, Fit
from unsquare.solvers.benches.blocks import Blocks

_SAMPLED = 2**16
_LINE = 1024
_PATCH = 2


@dataclass(frozen=True)
class Misfit:
    bench: Bench
    fit: Fit

    @cached_property
    def amplitudes(self) -> Array:
        """The model's, packed."""
        return self.bench.amplitudes(self.fit)

    @property
    def residual(self) -> float:
        """‖|Ax| − √y‖ / ‖√y‖, over all the measurements."""
        bench = self.bench
        y = np.maximum(bench.whole[0], 0)
        misfits = self.amplitudes - np.sqrt(y)
        if bench.saturated is not None:
            np.minimum(misfits, 0, out=misfits, where=bench.saturated[0] > 0)
        known = y == y
        squares = np.square(misfits, out=misfits).sum(where=known, dtype=float)
        return math.sqrt(squares / y.sum(where=known, dtype=float))

    @cached_property
    def deviances(self) -> Array:
        """Of the held pixels. Unlike the amplitude loss, it is least for the true mean."""
        return self._deviances(self.bench.held)

    @cached_property
    def held(self) -> float:
        """Their mean; with none held, that of the others."""
        return float(self.deviances.mean()) if len(self.deviances) else self.fit.noise

    @cached_property
    def inflation(self) -> float:
        """The noise over what the fit leaves of it. That is as much less as the held is more."""
        y = self.bench.y[0]
        some = np.arange(0, len(y), sample_step(len(y), _SAMPLED))
        fitted = self._deviances(some[y[some] == y[some]])
        return max(self.held / (float(fitted.mean()) + 1e-30), 1) ** 0.25 if len(fitted) else 1

    def gain_over(self, other: "Misfit") -> float:
        """The share by which the held misfit is lower."""
        return 1 - self.held / (other.held + 1e-30)

    def surely_beats(self, other: "Misfit") -> bool:
        """By two standard errors."""
        falls = other.deviances - self.deviances
        return bool(falls.mean() > 2 * falls.std() / math.sqrt(len(falls)))

    @cached_property
    def _frames(self) -> tuple[Array, Array]:
        """The fitted intensities that are more than bounds, and the model's amplitudes."""
        bench = self.bench
        y = bench.y if bench.saturated is None else np.where(bench.saturated, np.nan, bench.y)
        return bench.frames(y), bench.frames(self.amplitudes)

    @cached_property
    def blocks(self) -> Blocks:
        return (
            Blocks.of(*self._frames, self.held / self.inflation**2) if self.bench.near else Blocks()
        )

    @cached_property
    def systematic(self) -> float:
        """The share of the misfit that is no noise, which is white, even and of a likely size."""
        detector, (y, model) = self.bench.detector, (_runs(v.ravel()) for v in self._frames)
        y = (model + self.inflation * (np.sqrt(np.maximum(y, 0)) - model)) ** 2
        shares = [detector.systematic_share(y, model, limits.NOISE_MARGIN), self.blocks.uneven]
        if detector.shot:
            likely = limits.LIKELY_GAIN * detector.amplitude_variance(model[::16] ** 2).mean()
            shares.append(1 - likely * self.inflation**2 / (self.held + 1e-30))
        return float(max(shares))

    @cached_property
    def unpredicted(self) -> float:
        """Of the held pixels' contrast, beyond their noise, the share that the fit misses."""
        y = np.maximum(self.bench.whole[0, self.bench.held], 0)
        chance = self._deviances(self.bench.held, y.mean()).mean()
        # A clear sample has no contrast, unless masks give it some.
        if self.held >= chance and (self.bench.modulator or self.systematic > limits.SLIGHT):
            return 1
        wrong = self.systematic * self.held / self.inflation**2
        return float(wrong / (max(chance - self.held, 0) + wrong + 1e-30)) * (
            self.systematic > limits.SLIGHT
        )

    def is_suspect(self, tol: float) -> bool:
        """Whether it may well be more than noise."""
        # Behind fine masks, a wrong model leaves a misfit that is white and even.
        large = self.held > limits.LARGE_MISFIT and not self.bench.detector.is_evident
        return large or (
            self.held > tol**2 and (self.systematic > limits.SLIGHT or self.unpredicted > 0)
        )

    def _deviances(self, places: Array, light: float | None = None) -> Array:
        detector = self.bench.detector
        floor = detector.shot / 4 + detector.read + 1e-9
        y = np.maximum(self.bench.whole[0, places], 0).astype(float) + floor
        model = self.amplitudes[places].astype(float) ** 2 if light is None else light
        if self.bench.saturated is not None:
            model = np.where(self.bench.saturated[0, places], np.minimum(model, y), model)
        excess = (model + floor) / y - 1
        return np.asarray(y * (excess - np.log1p(excess)) / 2)


def _runs(values: Array) -> Array:
    if len(values) <= _SAMPLED:
        return values
    starts = np.linspace(0, len(values) - _LINE, _SAMPLED // _LINE).astype(int)
    return np.asarray(values[starts[:, np.newaxis] + np.arange(_LINE)].ravel())


def hold_out(frames: Array, rng: np.random.Generator) -> None:
    """Put NaN in small patches all over them, since neighbours give each other away."""
    least, share, most = limits.HELD
    wanted = min(frames.size / 20, np.clip(share * frames.size, least, most))
    patch = (_PATCH,) * min(frames.ndim - 1, 2) + (1,) * (frames.ndim - 3)
    count = int(wanted / math.prod(patch))
    which, *corners = rng.integers(frames.shape, size=(count, frames.ndim)).T
    for offset in np.ndindex(patch):
        places = zip(corners, offset, frames.shape[1:], strict=True)
        frames[which, *((corner + step) % side for corner, step, side in places)] = np.nan
