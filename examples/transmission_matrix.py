"""A batch of images sent through a scattering medium whose matrix is known."""

import numpy as np
import skimage.data

import unsquare as us

faces = skimage.data.lfw_subset()[:32, 4:20, 4:20]  # 32 images of 16 × 16
rng = np.random.default_rng(0)
matrix = (rng.standard_normal((1024, 256, 2)) @ [1, 1j]).astype(np.complex64)
speckles = np.abs(faces.reshape(32, -1) @ matrix.T) ** 2  # (32, 1024)

# Leading axes of the intensities are a batch. Keep A, which holds the matrix's factorisation.
A = us.Dense(matrix, signal_shape=(16, 16))
result = us.reconstruct(A, speckles, real=True)

errors = us.relative_error(result.x, faces, ndim=2)
print(f"{result.converged.sum()} of {len(faces)} converged; worst error {errors.max():.1e}")
