"""cdtools: Adam on its `FancyPtycho`, which refines positions, exposures and a background too."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from cdtools.datasets import Ptycho2DDataset
from cdtools.models import FancyPtycho
from cdtools.reconstructors import AdamReconstructor

from ..scans import FarField
from .base import Prediction

_CHUNK = 16


@dataclass(frozen=True)
class Settings:
    stages: tuple[tuple[int, int, float], ...]
    """The passes, the batch size and the learning rate of each."""
    momentum: float
    probe: float
    positions: float
    exposures: float
    """Factors on the learning rate, which is that of the object and the background."""

    def __str__(self) -> str:
        (_, batch, rate), (_, last_batch, last_rate) = self.stages[0], self.stages[-1]
        return f"Adam, from batches of {batch} at a rate of {rate} to {last_batch} at {last_rate}"


# The best of about fifteen trials on the star. The first has passes to spare.
QUICKEST = Settings(
    ((1, 8, 0.06), (1, 8, 0.035), (6, 8, 0.012)),
    momentum=0.8,
    probe=0.4,
    positions=1,
    exposures=0.03,
)
LOWEST = Settings(
    ((3, 10, 0.05), (3, 10, 0.015), (4, 20, 0.006), (6, 40, 0.003), (14, 64, 0.0015)),
    momentum=0.85,
    probe=0.3,
    positions=1.5,
    exposures=0.1,
)


def passes(scan: FarField, settings: Settings) -> Iterator[Prediction]:
    torch.manual_seed(0)
    count, shape = len(scan.y), scan.y.shape[1:]
    # Lengths are in pixels of the object, and its frames have the zero frequency in the middle.
    translations = torch.tensor(np.pad(scan.positions, [(0, 0), (0, 1)]), dtype=torch.float32)
    frames = torch.from_numpy(np.fft.fftshift(scan.y, axes=(1, 2)).astype(np.float32))
    mask = torch.from_numpy(np.fft.fftshift(scan.valid))
    dataset = Ptycho2DDataset(translations, frames, mask=mask)
    margin, power = 8, float(frames.sum()) / count
    size = np.ceil(scan.positions.max(axis=0)).astype(int) + shape + 2 * margin
    model = FancyPtycho(
        wavelength=1,
        detector_geometry={"basis": torch.eye(3, 2)},
        obj_basis=torch.eye(3, 2),
        probe_guess=scan.probe * np.sqrt(power) / np.linalg.norm(scan.probe),
        obj_guess=torch.ones(*size, dtype=torch.complex64),
        min_translation=torch.full((2,), -margin),
        background=torch.full(shape, 1e-6),
        translation_offsets=torch.zeros(count, 2),
        weights=torch.ones(count),
        mask=None if scan.valid.all() else mask,
    )
    factors = {
        "probe": settings.probe,
        "translation_offsets": settings.positions,
        "weights": settings.exposures,
    }
    solver = AdamReconstructor(model, dataset, lr_factors=factors)

    def predict() -> np.ndarray:
        with torch.no_grad():
            parts = [model.forward(k, translations[k]) for k in torch.arange(count).split(_CHUNK)]
        return np.fft.ifftshift(torch.cat(parts).numpy(), axes=(1, 2))

    betas = settings.momentum, 0.999
    for length, batch, rate in settings.stages:
        for _ in solver.optimize(
            length, batch, rate, betas, thread=False, calculation_width=_CHUNK
        ):
            yield predict
