"""One simulated sample under each kind of instrument: a pattern, and what comes back."""

import matplotlib.pyplot as plt
import numpy as np
import skimage.data

import unsquare as us

rng = np.random.default_rng(0)
grey = skimage.data.camera().reshape(128, 4, 128, 4).mean(axis=(1, 3)) / 255
sample = (1 + grey) / 2 * np.exp(1j * grey)
light = {"wavelength": 633e-9, "pixel": 4e-6}
blocks = np.exp(2j * np.pi * rng.random((8, 32, 32))).repeat(4, axis=1).repeat(4, axis=2)

f = np.fft.fftfreq(32)
squares = f[:, None] ** 2 + f**2
probe = np.fft.fftshift(np.fft.ifft2((squares < 0.04) * np.exp(125j * squares)))
steps = np.clip(6 * np.indices((17, 17)).reshape(2, -1).T + rng.uniform(-2, 2, (289, 2)), 0, 96)

down, across = np.ogrid[-1:1:48j, -1:1:48j]
outline = np.hypot(down, across) < 0.85 + 0.12 * np.cos(3 * np.arctan2(down, across) + 1)
particle = np.pad((0.3 + grey[8:56, 36:84]) * outline, 40)

instruments = {
    "coded-diffraction": (us.CodedDiffraction.random((128, 128), 3, seed=0, centered=True), sample),
    "holograms": (
        us.NearField((128, 128), us.FreeSpace([2e-3, 3e-3, 5e-3, 8e-3], **light)),
        sample,
    ),
    "modulator": (us.NearField((128, 128), us.FreeSpace(6e-3, **light), masks=blocks), sample),
    "ptychography": (us.Ptychography(probe, steps, centered=True, shape=(128, 128)), sample),
    "plain": (us.CodedDiffraction.plain((128, 128), centered=True), particle),
    "matrix": (us.Dense.gaussian(4 * 32**2, 32**2, seed=0), sample[::4, ::4].ravel()),
}
results = {}
for name, (A, x) in instruments.items():
    y = us.measure(A, x)
    y = rng.poisson(y * 1e4 / y.mean())
    results[name] = result = us.reconstruct(A, y, refine=())
    print(f"{name}: {result.message}")

    pattern = y.reshape(64, 64) if name == "matrix" else y[len(y) // 2]
    found = result.x.reshape(32, 32) if name == "matrix" else result.x
    if result.field_of_view is not None:
        found = np.where(result.field_of_view, found, np.nan)
    pictures = {"One pattern": pattern**0.25, "The modulus found": np.abs(found)}
    if name != "plain":
        pictures["The phase found"] = np.angle(found)
    figure, axes = plt.subplots(
        1, len(pictures), figsize=(2.6 * len(pictures), 2.9), layout="constrained"
    )
    for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
        ax.imshow(picture, cmap="gray")
        ax.set_title(title)
        ax.axis("off")
    figure.savefig(f"{name}.png", dpi=80)
    plt.close(figure)
