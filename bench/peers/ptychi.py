"""pty-chi: its least-squares maximum likelihood, refining positions and exposures too."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from ptychi import api
from ptychi.api.task import PtychographyTask

import unsquare as us

from ..scans import FarField
from .base import Prediction


@dataclass(frozen=True)
class Settings:
    passes: int
    batch: int
    step: float
    """A factor on the steps that it finds for the object and the probe."""
    momentum: float
    position_step: float
    position_limit: float

    def __str__(self) -> str:
        return f"LSQML, batches of {self.batch}, steps × {self.step}, momentum {self.momentum}"


# The best of about ten trials on the star.
QUICKEST = LOWEST = Settings(
    passes=30, batch=20, step=1.5, momentum=0.5, position_step=1, position_limit=0.5
)


def passes(scan: FarField, settings: Settings) -> Iterator[Prediction]:
    options = api.LSQMLOptions()
    options.data_options.fft_shift = False
    solver = options.reconstructor_options
    solver.default_device = api.Devices.CPU
    solver.batch_size, solver.random_seed = settings.batch, 0
    solver.rescale_probe_intensity_in_first_epoch = False  # That would cost it a pass.
    solver.momentum_acceleration_gain = settings.momentum
    options.object_options.optimal_step_size_scaler = settings.step
    options.probe_options.optimal_step_size_scaler = settings.step
    places = options.probe_position_options
    places.optimizable, places.step_size = True, settings.position_step
    places.correction_options.update_magnitude_limit = settings.position_limit
    weights = options.opr_mode_weight_options
    weights.optimizable = weights.optimize_intensity_variation = True
    weights.optimize_eigenmode_weights = False

    # Its positions are those of the windows' middles, from the middle of the object.
    shape = np.array(scan.y.shape[1:])
    middle = np.ceil(scan.positions.max(axis=0) / 2) + 8
    size = (2 * middle + shape).astype(int)
    rows, columns = (scan.positions + 8 - middle).astype(np.float32).T
    power = scan.y.mean(dtype=float) / np.linalg.norm(scan.probe) ** 2
    task = PtychographyTask(
        options,
        diffraction_data=scan.y.astype(np.float32),
        object_data=torch.ones(1, *size, dtype=torch.complex64),
        probe_data=scan.probe[np.newaxis] * np.float32(np.sqrt(power)),
        probe_position_x_px=columns,
        probe_position_y_px=rows,
        opr_mode_weights_data=torch.ones(len(rows), 1),
        valid_pixel_mask=scan.valid,
    )
    torch.set_default_device(None)  # Naming even the CPU slows every later call into torch.

    def predict() -> np.ndarray:
        x, modes, positions, weights = (
            task.get_data_to_cpu(name, as_numpy=True)
            for name in ("object", "probe", "probe_positions", "opr_mode_weights")
        )
        frame = {"centered": False, "origin": (0, 0), "shape": size}
        first, others = (
            us.measure(us.Ptychography(part, positions + middle, **frame), x[0])
            for part in (modes[0, :1], modes[0, 1:])
        )
        # Its exposures weigh the first mode alone, and its FFT is not normalised.
        first = first.reshape(scan.y.shape) * weights[..., np.newaxis] ** 2
        return (first + others.reshape(scan.y.shape)) * np.float32(shape.prod())

    for _ in range(settings.passes):
        task.run(1)
        yield predict
