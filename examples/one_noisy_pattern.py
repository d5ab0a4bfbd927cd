"""One pattern of photon counts, and an error bar that needs no truth."""

import numpy as np
import skimage.data

import unsquare as us

photo = skimage.data.camera()[::2, ::2].astype(np.float32)
A = us.CodedDiffraction.random(photo.shape, n_masks=1, seed=0)

print("Photons a pixel   Estimated error   True error")
errors = []
for photons in (10, 100, 1000):
    x = photo * np.sqrt(photons / np.mean(photo**2))
    counts = us.measure(A, x, us.PoissonNoise(), seed=1)
    # One pattern is enough because the default prior learns the photo's power spectrum.
    result = us.reconstruct(A, counts, real=True, noise=us.PoissonNoise())
    errors.append((result.error_estimate, us.relative_error(result.x, x)))
    print(f"{photons:15} {errors[-1][0]:17.3f} {errors[-1][1]:12.3f}")
