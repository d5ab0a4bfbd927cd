"""A photo from two diffraction patterns."""

import matplotlib.pyplot as plt
import numpy as np
import skimage.data

import unsquare as us

photo = skimage.data.camera()
A = us.CodedDiffraction.random(photo.shape, n_masks=2, seed=0)
y = us.measure(A, photo)  # |Ax|², one pattern for each mask

# The papers' spectral estimate is a start; message passing finishes the job.
first = us.spectral(A, y, real=True)
result = us.reconstruct(A, y, real=True)
print(f"Spectral estimate: squared overlap {us.squared_overlap(first.x, photo):.2f}")
print(f"Reconstruction: relative error {us.relative_error(result.x, photo):.1e}")
print(result.message)

pictures = {"One pattern": np.sqrt(y[0]), "Spectral estimate": first.x, "Reconstruction": result.x}
figure, panels = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
for axes, (title, picture) in zip(panels, pictures.items(), strict=True):
    axes.imshow(picture, cmap="gray", vmin=0, vmax=255)
    axes.set(title=title, xticks=[], yticks=[])
figure.savefig("photo.png")
