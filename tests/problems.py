"""Small problems made with NumPy alone, and the command run in this process."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from unsquare.cli import main

READERS = Path(__file__).resolve().parents[1] / "../shared/data/readers"
needs_samples = pytest.mark.skipif(not READERS.is_dir(), reason="the outside samples are absent")


def problem(count=3, shape=(21, 25), n_masks=6, *, smooth=True, centered=False, seed=0):
    """x, masks and y, with x of (count, *shape)."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((count, *shape)) + 1j * rng.standard_normal((count, *shape))
    if smooth:
        x = 30 + 100 * gaussian_filter(x, (0, 2, 2))
    masks = (1j ** rng.integers(4, size=(n_masks, *shape))).astype(np.complex64)
    y = np.abs(np.fft.fft2(masks * x[:, np.newaxis], norm="ortho")) ** 2
    return x, masks, np.fft.fftshift(y, axes=(2, 3)) if centered else y


def worst_error(found, truth):
    """The largest relative error among the items, each up to its global phase."""
    assert found.shape == truth.shape
    a, b = (np.reshape(values, (len(truth), -1)).astype(complex) for values in (found, truth))
    phase = np.exp(1j * np.angle((a.conj() * b).sum(axis=1, keepdims=True)))
    return (np.linalg.norm(a * phase - b, axis=1) / np.linalg.norm(b, axis=1)).max()


def command(line):
    return main(line.split())


def solved(line, output="out.npy"):
    """x from a run that must converge."""
    assert command(f"reconstruct {line} -o {output} --force") == 0
    return np.load(output)


def refusal(line, capsys):
    """The one line that a failing command prints."""
    capsys.readouterr()
    assert command(line) == 1
    (text,) = capsys.readouterr().err.splitlines()
    return text


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def load_hdf5(path):
    with h5py.File(path) as file:
        return {name: dataset[()] for name, dataset in file.items()}


def save_matlab73(path, **arrays):
    """As MATLAB does: a 512-byte header, reversed axes, and complex values as a compound."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            values = np.ascontiguousarray(array.T)
            if array.dtype.kind == "c":
                values = values.view([("real", array.real.dtype), ("imag", array.real.dtype)])
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_("double")
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
