"""A ptychographic scan to an image, with no probe given and positions that are a pixel off."""

import matplotlib.pyplot as plt
import numpy as np
import skimage.data

import unsquare as us

rng = np.random.default_rng(0)
f = np.fft.fftfreq(64)
squares = f[:, None] ** 2 + f**2
probe = np.fft.fftshift(np.fft.ifft2((squares < 0.2**2) * np.exp(250j * squares)))
true_positions = 9 * np.indices((13, 13)).reshape(2, -1).T + rng.uniform(-3, 3, (169, 2))
instrument = us.Ptychography(probe, true_positions, centered=True)
rows, columns = instrument.signal_shape
sample = np.exp(1.5j * skimage.data.camera()[70:, 170:][:rows, :columns] / 255)
frames = us.measure(instrument, sample)
frames = rng.poisson(frames * 1e6 / frames[0].sum())
positions = true_positions + rng.normal(0, 1, (169, 2))

guess = us.guess_probe(frames, positions, centered=True)
result = us.reconstruct(us.Ptychography(guess, positions, centered=True), frames)
print(result.message)

figure, axes = plt.subplots(1, 4, figsize=(12, 3.5), layout="constrained")
pictures = {
    "One frame": frames[84] ** 0.25,
    "The guessed probe": np.abs(guess),
    "The refined probe": np.abs(result.operator.modes[0]),
    "The phase of the sample": np.where(result.field_of_view, np.angle(result.x), np.nan),
}
for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
    ax.imshow(picture, cmap="gray")
    ax.set_title(title)
    ax.axis("off")
figure.savefig("scan.png", dpi=90)
