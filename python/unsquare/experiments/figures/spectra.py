"""The spectra of M_LAMP and M_TAP, from Maillard et al., arXiv:2012.04524."""

import time
from typing import Any

import numpy as np
import scipy.linalg
from tqdm.auto import tqdm

import unsquare as us
from unsquare import theory
from unsquare._resources import require_memory
from unsquare.experiments.checkpoint import Checkpoint
from unsquare.experiments.figures.studio import Studio

_NOISE = us.PoissonNoise()


def spectra(studio: Studio) -> None:
    """All the eigenvalues, for one photon a measurement, at the threshold and at twice that."""
    n, deltas = studio.pick(120, 2000, 20_000), (2, 4)
    store = Checkpoint(studio.checkpoint("eigenvalues"), {"n": n, "seed": studio.seed})
    columns = np.reshape(studio.panels(2, 2, height=3.4), (2, 2)).T
    for delta, (top, bottom) in zip(
        tqdm(deltas, "spectra", disable=not studio.progress), columns, strict=True
    ):
        key = f"delta {delta}"
        if key not in store.results and time.monotonic() < studio.deadline:
            store.add(key, _eigenvalues(n, n // delta, studio.seed))
        if key not in store.results:
            studio.complete = False
            continue
        found = store.results[key]
        top.plot(found["real"], found["imaginary"], ".", markersize=2, label="eigenvalues")
        top.set(title=f"M_LAMP, δ = {delta}, n = {n}", xlabel="Real part", ylabel="Imaginary part")
        bottom.hist(found["tap"], 120, log=True, label="eigenvalues")
        bottom.set(title=f"M_TAP, δ = {delta}", xlabel="Eigenvalue", ylabel="Count")
        dominant = theory.lamp_prediction(delta, _NOISE).eigenvalue
        for axes, places in ((top, [1, dominant]), (bottom, [0])):
            look = {"transform": axes.get_xaxis_transform(), "color": "C1", "linestyle": ":"}
            axes.vlines(places, 0, 1, label="theory: the signal's", **look)
            axes.legend(fontsize="small", loc="upper left")


def _eigenvalues(n: int, d: int, seed: int) -> dict[str, Any]:
    require_memory(6 * 8 * n * n, f"all the eigenvalues of a matrix of size {n}")
    rng = np.random.default_rng([seed, n, d])
    A = us.Dense.gaussian(n, d, seed=rng, dtype=np.float32)
    # The law of A is the same in every direction, so any x of norm √d will do.
    y = us.measure(A, np.ones(d), _NOISE, seed=rng)
    lamp = scipy.linalg.eigvals(us.lamp_matrix(A, y, noise=_NOISE) @ np.eye(n, dtype=A.dtype))
    tap = scipy.linalg.eigvalsh(us.tap_matrix(A, y, noise=_NOISE) @ np.eye(d, dtype=A.dtype))
    return {"real": lamp.real.tolist(), "imaginary": lamp.imag.tolist(), "tap": tap.tolist()}
