"""How good will the spectral estimate be? The theory's answer, and a simulation's."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np

import unsquare as us

noise = us.PoissonNoise(gain=0.1)  # 10 photons a measurement
model = {"channel": noise, "ensemble": "orthogonal"}
T = us.preprocess.mild()
print(f"No spectral method works below δ = {us.theory.spectral_threshold(**model):.2f}")

estimators = {"mild": partial(us.spectral, preprocess=T)}
curve = us.experiments.sweep(
    estimators, [3, 4, 6, 8], d=4096, ensemble="dft", noise=noise, signals=4
)["mild"]
simulated = curve.overlap.mean(axis=1)
predicted = us.theory.predicted_overlap(T, curve.delta, **model)
for row in zip(curve.delta, predicted, simulated, strict=True):
    print("δ = {:g}: predicted {:.3f}, simulated {:.3f}".format(*row))

delta = np.linspace(1.5, 8, 100)
figure, axes = plt.subplots(layout="constrained")
axes.plot(delta, us.theory.predicted_overlap(T, delta, **model), label="theory")
axes.plot(curve.delta, simulated, "o", label="partial DFT, d = 4096")
axes.set(xlabel="Measurements for each unknown, δ", ylabel="Squared overlap")
axes.legend()
figure.savefig("theory.png")
