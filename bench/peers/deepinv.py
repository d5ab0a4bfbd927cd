"""deepinv. It has no operator for several masks, so its `LinearPhysics` is given torch's FFT."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import deepinv
import numpy as np
import torch
from deepinv.optim.optim_iterators import FISTAIteration, GDIteration
from deepinv.optim.phase_retrieval import spectral_methods

import unsquare as us

from .base import Products, Recipe, Watcher


def _tensor(array: np.ndarray) -> torch.Tensor:
    """A batch of one, sharing the array's memory."""
    return torch.from_numpy(array)[None]


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor[0].resolve_conj().numpy()


def _masked_fft(masks: np.ndarray) -> deepinv.physics.PhaseRetrieval:
    stack, conjugates = torch.from_numpy(masks), torch.from_numpy(masks.conj())
    options = {"dim": tuple(range(1 - masks.ndim, 0)), "norm": "ortho"}
    linear = deepinv.physics.LinearPhysics(
        A=lambda x: torch.fft.fftn(stack * x[:, None], **options),
        A_adjoint=lambda z: torch.fft.ifftn(z, **options).mul_(conjugates).sum(dim=1),
    )
    return deepinv.physics.PhaseRetrieval(linear)


@dataclass
class _Products(Products):
    physics: deepinv.physics.PhaseRetrieval | None = None

    def weighted(self, weights: np.ndarray, v: np.ndarray) -> np.ndarray:
        return _array(self.physics.B_adjoint(self.physics.B(_tensor(v)).mul_(_tensor(weights))))

    def measure(self, x: np.ndarray, noise: us.Channel | None) -> np.ndarray:
        y = self.physics.A(_tensor(x))
        if isinstance(noise, us.GaussianNoise):
            y = deepinv.physics.GaussianNoise(noise.sigma)(y)
        elif isinstance(noise, us.PoissonNoise):
            y = deepinv.physics.PoissonNoise(noise.gain)(y)
        return _array(y)


def _products(physics: deepinv.physics.PhaseRetrieval) -> Products:
    return _Products(
        lambda x: _array(physics.B(_tensor(x))),
        lambda z: _array(physics.B_adjoint(_tensor(z))),
        physics=physics,
    )


def diffraction(masks: np.ndarray) -> Products:
    return _products(_masked_fft(masks))


def dense(matrix: np.ndarray) -> Products:
    rows = torch.from_numpy(matrix)
    linear = deepinv.physics.LinearPhysics(
        A=lambda x: x @ rows.T, A_adjoint=lambda z: (z.conj_physical() @ rows).conj_physical()
    )
    return _products(deepinv.physics.PhaseRetrieval(linear))


def eigenvector(masks: np.ndarray, y: np.ndarray, iterations: int) -> np.ndarray:
    """Its power iteration for T*_δ at the true δ, with about the least shift that works."""
    torch.manual_seed(0)
    offset = len(masks) ** 0.5 - 1
    found = spectral_methods(
        _tensor(y),
        _masked_fft(masks),
        x=torch.randn_like(_tensor(masks[0])),
        n_iter=iterations,
        preprocessing=lambda y, _: (y - 1) / (y + offset),
        lamb=0.3 * len(masks) / offset,
        early_stop=False,
    )
    return _array(found) / len(masks) ** 0.5


def recipe(
    masks: np.ndarray, y: np.ndarray, step: float, power_steps: int = 0, *, fista: bool = False
) -> Recipe:
    """Descent on its amplitude loss. A ``step`` of one is alternating projections."""

    def run(iterations: int, watcher: Watcher | None) -> np.ndarray:
        if power_steps:
            start = _tensor(eigenvector(masks, y, power_steps))
        else:
            start = _tensor(np.full_like(masks[0], np.sqrt(y.mean())))
        advance = partial(
            FISTAIteration() if fista else GDIteration(),
            cur_data_fidelity=deepinv.optim.AmplitudeLoss(),
            cur_prior=deepinv.optim.ZeroPrior(),
            cur_params={"stepsize": step / (2 * len(masks)), "lambda": 0, "g_param": None, "a": 3},
            y=_tensor(y),
            physics=_masked_fft(masks),
        )
        state = {"est": (start, start)}
        for iteration in range(1, iterations + 1):
            state = advance(state)
            if watcher and watcher(iteration, _array(state["est"][0])):
                break
        return _array(state["est"][0])

    start = f"spectral({power_steps})" if power_steps else "constant"
    return Recipe(f"{'FISTA' if fista else 'GD'}({step}) from {start}", run)


def recipes(masks: np.ndarray, y: np.ndarray, *, wide: bool = False) -> list[list[Recipe]]:
    """Settings to try, in stages."""
    if wide:
        grid = product([0, 80, 60, 40, 20], [1.9, 1.6, 1.3], [False, True])
        return [[recipe(masks, y, step, power, fista=fista) for power, step, fista in grid]]
    return [[recipe(masks, y, 1.9)], [recipe(masks, y, 1.9, steps) for steps in (70, 40)]]
