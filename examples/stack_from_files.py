"""A film from a folder of TIFF frames to an HDF5 file, a few items at a time.

The command does the same:
  unsquare reconstruct frames --masks masks.npy --centered --real -o film.h5
"""

import tempfile
from pathlib import Path

import numpy as np
import skimage.data
import tifffile

import unsquare as us

film = np.array([skimage.data.camera()[100:164, i : i + 64] for i in range(180, 260, 10)]) / 4
A = us.CodedDiffraction.random((64, 64), n_masks=3, seed=0, centered=True)
counts = us.measure(A, film, us.PoissonNoise(), seed=1).astype(np.uint16)

with tempfile.TemporaryDirectory() as name:
    # What the experiment leaves on disk: a frame for each mask, item after item.
    folder = Path(name)
    (folder / "frames").mkdir()
    for number, frame in enumerate(counts.reshape(-1, 64, 64)):
        tifffile.imwrite(folder / "frames" / f"{number}.tif", frame)
    np.save(folder / "masks.npy", A.masks)

    summary = us.reconstruct_files(
        folder / "frames", folder / "film.h5", masks=folder / "masks.npy", centered=True, real=True
    )
    x = us.files.read_array(f"{summary.output}:x")

print(f"{summary.converged.sum()} of {len(film)} items converged")
print(f"Worst error {us.relative_error(x, film, ndim=2).max():.3f}")
