"""A real detector: centred patterns, a dark level, saturation, a gap and a beamstop."""

import numpy as np
import skimage.data

import unsquare as us

photo = skimage.data.camera()[::4, ::4] / 255
x = 60 * photo * np.exp(2j * photo)  # an object with both amplitude and phase
A = us.CodedDiffraction.random(x.shape, n_masks=4, seed=0, centered=True)

counts = us.measure(A, x, us.PoissonNoise(), seed=1) + 100  # the dark level
counts = np.minimum(counts, 4095).astype(np.uint16)  # 12 bits
counts[:, :, 40:44] = 65535  # the gap between two modules, as detectors mark it
lit = np.hypot(*np.ogrid[-64:64, -64:64]) > 6  # False behind the beamstop
counts[:, ~lit] = 100

# The gap is recognised; the rest must be said.
result = us.reconstruct(A, counts, valid=lit, saturation=4095, background=100)
print(result.message)
print(f"True error {us.relative_error(result.x, x):.3f}")
