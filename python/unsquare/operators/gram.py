"""An operator's Gram matrix G = d · AᴴA / ‖A‖², whose mean eigenvalue is one.

For real signals it is the real part of that. Solvers need its spectrum, and (q + pG)⁻¹.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from unsquare._arrays import Array, DType, Shape, standard_normal
from unsquare.backends import Backend, Cpu, column

if TYPE_CHECKING:
    from unsquare.operators.base import Operator

# Directions with a smaller eigenvalue, relative to the largest, are not measured at all.
DARK = 1e-13
_ONE_THREAD = Cpu(1)
# A beam is the light averaged twice over this many points each way, which is more than a block.
_BEAM_SPAN = 13
# Light that varies by a smaller share costs nothing measurable if it is taken as even.
_EVEN = 0.1
# Shadows are the logarithm of the light over the beam, down to this share. If neighbours have more
# in common than so much, a prior on blocks has diverged, or hidden forty times its error there.
_DIM, _SHADOWS = 0.02, 0.4


class Gram(ABC):
    """Its spectrum is a few ``eigenvalues``, each with the ``share`` of all that it stands for."""

    def __init__(self, eigenvalues: Array, share: Array) -> None:
        lit = eigenvalues > DARK * eigenvalues.max()
        self.lit_share = float(share[lit].sum() / share.sum())
        values = eigenvalues[lit]
        bins = (24 * np.log(values / values.min())).astype(np.intp)
        totals = np.bincount(bins, share[lit])
        self.eigenvalues = np.bincount(bins, share[lit] * values)[totals > 0] / totals[totals > 0]
        self.share = totals[totals > 0] / share.sum()

    smooth = False
    """Whether G only multiplies x by a function that varies slowly, or by one."""
    diagonal = False
    """Whether it only multiplies x by some function."""
    costly = False
    """Whether `solve` takes several passes."""

    @property
    def beam(self) -> "Beam | None":
        """If G multiplies x by a function that differs from one region to another."""
        return None

    def mean(self, function: Callable[[Array], Array]) -> Array:
        """The mean over all eigenvalues of a function that is taken as zero on the dark ones."""
        return np.asarray((function(self.eigenvalues) * self.share).sum(axis=-1))

    @abstractmethod
    def solve(self, q: Array, p: Array, rhs: Array, x: Array, backend: Backend) -> Array:
        """Improve x, in place, to (q + pG)⁻¹ rhs. Returns the passes spent on each row."""

    @abstractmethod
    def multiply(self, x: Array, backend: Backend) -> Array:
        """G x, which may be x itself."""

    def inverse(self, x: Array, backend: Backend) -> Array:
        """G⁻¹ x, or what comes near it cheaply, which may be x itself."""
        return self.whiten(self.whiten(x))

    def whiten(self, x: Array) -> Array:
        """G^(−1/2) x, or what comes near it cheaply, which may be x itself."""
        return x

    def whitening(self, floor: float) -> Callable[[Array], Array]:
        """`whiten`, as if each point had that much more light. The far dimmer ones get zero."""
        return self.whiten


@dataclass(frozen=True)
class Beam:
    """G as a slow part times a fine one. In x times the slow amplitude, noise is alike all over."""

    slow: Gram
    fine: Gram  # One, where the slow part is dark.
    amplitude: Array
    patchy: bool = False
    """The fine part has shadows, in which the noise is not alike after all."""


class Identity(Gram):
    smooth = True

    def __init__(self) -> None:
        self.eigenvalues, self.share, self.lit_share = np.ones(1), np.ones(1), 1.0

    def solve(self, q: Array, p: Array, rhs: Array, x: Array, backend: Backend) -> Array:
        backend.combine(x, (1 / (q + p), rhs))
        return np.zeros(len(x), int)

    def multiply(self, x: Array, backend: Backend) -> Array:
        return x


class Diagonalised(Gram):
    """G = U diag(values) Uᴴ, where U is the identity unless ``rotation`` gives Uᴴ."""

    def __init__(
        self,
        values: Array,
        rotation: "Operator | None",
        precision: DType,
        *,
        smooth: bool = False,
        shape: Shape | None = None,
        counted: Array | None = None,
    ) -> None:
        """``shape`` is that of x, if the values are its light. The spectrum is the ``counted``."""
        spectrum = values if counted is None else values[counted]
        super().__init__(spectrum, np.ones(len(spectrum)))
        self._values = np.where(values > DARK * values.max(), values, 0).astype(precision)
        self._whitening = _whitening(self._values, 0)
        self._rotation = rotation
        self.smooth, self.diagonal = smooth, rotation is None
        self._shape = shape

    @cached_property
    def beam(self) -> Beam | None:
        if self._shape is None or not (self.smooth or _has_regions(self._values, self._shape)):
            return None
        from scipy.ndimage import grey_closing, uniform_filter

        def blurred(values: Array) -> Array:
            return np.asarray(uniform_filter(uniform_filter(values, _BEAM_SPAN), _BEAM_SPAN))

        light, precision = self._values.reshape(self._shape).astype(float), self._values.dtype
        # A mask's dark points are part of its fine detail, and an aperture's shadow is not.
        inside = (
            light > 0
            if self.smooth or light.all()
            else grey_closing(light > 0, (_BEAM_SPAN // 2,) * light.ndim)
        )
        slow, fine, share = 1.0 * inside, light, np.maximum(blurred(1.0 * inside), 1e-9)
        # One mean lags behind a steep beam, so what it leaves is averaged again.
        for _ in range(3):
            slow *= np.maximum(blurred(fine * inside), 0) / share
            fine = np.divide(light, slow, out=np.ones_like(light), where=slow > 0)
        if np.average((fine - 1) ** 2, weights=slow) < _EVEN**2:
            return Beam(self, Identity(), np.sqrt(self._values))
        detail = Diagonalised(fine.ravel(), None, precision, counted=inside.ravel())
        broad = Diagonalised(slow.ravel(), None, precision)
        return Beam(broad, detail, np.sqrt(broad._values), _has_shadows(fine))

    def _times(self, factors: Array, x: Array, backend: Backend = _ONE_THREAD) -> Array:
        if self._rotation is None:
            return np.asarray(x * factors)
        # U diag(factors) Uᴴ is a data matrix, so one fused pass applies it.
        U, out = self._rotation, np.empty_like(x)
        weights = U.to_packed(np.atleast_2d(factors).astype(self._values.dtype), 0, backend)
        U.run_pass(backend.weights_rule(weights), x, out, 1, backend)
        return out

    def solve(self, q: Array, p: Array, rhs: Array, x: Array, backend: Backend) -> Array:
        x[:] = self._times(1 / (column(q, x) + column(p, x) * self._values), rhs, backend)
        return np.zeros(len(x), int)

    def multiply(self, x: Array, backend: Backend) -> Array:
        return self._times(self._values, x, backend)

    def inverse(self, x: Array, backend: Backend) -> Array:
        return self._times(self._inverse, x, backend)

    @cached_property
    def _inverse(self) -> Array:
        return self._whitening**2

    def whiten(self, x: Array) -> Array:
        return self._times(self._whitening, x)

    def whitening(self, floor: float) -> Callable[[Array], Array]:
        return partial(self._times, _whitening(self._values, floor * self.diagonal))


class Iterative(Gram):
    """Known by its products: Lanczos quadrature gives the spectrum, conjugate gradients solve."""

    costly = True

    def __init__(
        self,
        product: Callable[[Array, Backend], Array],
        probes: Shape,
        steps: int,
        dtype: DType,
        backend: Backend,
        near: Gram,
    ) -> None:
        """``near`` is its diagonal, which stands in for it in `whiten`."""
        self._product = product
        self._near = near
        v = standard_normal(np.random.default_rng(0), probes, dtype)
        v /= column(np.sqrt(backend.dots(v, v)), v)
        before = np.zeros_like(v)
        steps = min(v.shape[1], steps)
        tridiagonal = np.zeros((len(v), steps + 1, steps + 1))
        for k in range(steps):
            w = product(v, backend)
            tridiagonal[:, k, k] = alpha = backend.dots(v, w)
            terms = (1, w), (-alpha, v), (-tridiagonal[:, k, k - 1], before)
            tridiagonal[:, k + 1, k] = beta = np.sqrt(backend.combine(w, *terms))
            if beta.min() < 1e-4:
                break
            before, v = v, w / column(beta, w)
        nodes, vectors = np.linalg.eigh(tridiagonal[:, : k + 1, : k + 1])
        dark = nodes < 100 * np.finfo(dtype).eps * nodes.max()
        super().__init__(np.where(dark, 0, nodes).ravel(), vectors[:, 0].ravel() ** 2 + 1e-300)

    def solve(self, q: Array, p: Array, rhs: Array, x: Array, backend: Backend) -> Array:
        residual = np.empty_like(x)
        passes = np.full(len(x), int(warm := x.any()))
        image = self._product(x, backend) if warm else x
        size = backend.combine(residual, (1, rhs), (-q, x), (-p, image))
        goal, direction = 1e-4 * size, residual.copy()
        while (active := (size > goal) & (passes < 100)).any():
            image = self._product(direction, backend)
            backend.combine(image, (q, direction), (p, image))
            step = active * size / np.where(active, backend.dots(direction, image), 1)
            backend.combine(x, (1, x), (step, direction))
            last, size = size, backend.combine(residual, (1, residual), (-step, image))
            turn = size / np.where(active, last, 1)
            backend.combine(direction, (1, residual), (turn, direction))
            passes += active
        return passes

    def multiply(self, x: Array, backend: Backend) -> Array:
        return self._product(x, backend)

    def whiten(self, x: Array) -> Array:
        return self._near.whiten(x)

    def whitening(self, floor: float) -> Callable[[Array], Array]:
        return self._near.whitening(floor)


def of_light(light: Array, shape: Shape, precision: DType) -> Gram:
    """A G that only multiplies each point of x by its light."""
    if np.ptp(light) < 16 * np.finfo(precision).eps:
        return Identity()
    # A beam or an aperture changes little between neighbours; random moduli change all over.
    steps = np.diff(light.reshape(shape).squeeze())
    smooth = bool(np.mean(steps**2) < 0.5 * light.var())
    return Diagonalised(light.astype(np.float64), None, precision, smooth=smooth, shape=shape)


def _has_regions(light: Array, shape: Shape) -> bool:
    """Whether its means over patches differ by more than its fine detail would make them."""
    means = light.reshape(shape)
    for axis, size in enumerate(shape):
        patches = max(size // (2 * _BEAM_SPAN), min(size // 2, 5), 1)
        starts = np.linspace(0, size, patches + 1).astype(int)
        sums = np.add.reduceat(means, starts[:-1], axis)
        means = np.moveaxis(np.moveaxis(sums, axis, -1) / np.diff(starts), -1, axis)
    return bool(means.var() > _EVEN**2 + light.var() * means.size / light.size)


def _has_shadows(fine: Array) -> bool:
    """Whether dim points lie side by side, as they do not by chance."""
    shade = np.log(np.maximum(fine, _DIM))
    shade -= shade.mean()
    pairs = (np.moveaxis(shade, axis, 0) for axis, size in enumerate(shade.shape) if size > 1)
    return any(np.mean(row[1:] * row[:-1]) > _SHADOWS for row in pairs)


def _whitening(values: Array, floor: float) -> Array:
    return np.asarray(
        (values > floor / 100) / np.sqrt(np.where(values > 0, values + floor, 1)), values.dtype
    )
