"""Each example runs, and shows what it says that it shows."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest

from problems import worst_error

FOLDER = Path(__file__).parents[1] / "examples"
CLAIMS = {
    "photo": lambda s: worst_error(s.result.x[None], s.photo[None]) < 1e-3,
    "one_noisy_pattern": lambda s: np.allclose(*np.transpose(s.errors), rtol=0.25),
    "detector": lambda s: s.result.converged and worst_error(s.result.x[None], s.x[None]) < 0.03,
    "instruments": lambda s: all(result.converged for result in s.results.values()),
    "scan": lambda s: np.std(s.result.operator.positions - s.true_positions, axis=0).max() < 0.2,
    "transmission_matrix": lambda s: worst_error(s.result.x, s.faces) < 1e-3,
    "stack_from_files": lambda s: s.summary.converged.all() and worst_error(s.x, s.film) < 0.03,
    "theory_and_simulation": lambda s: np.allclose(s.simulated, s.predicted, rtol=0, atol=0.04),
    "your_own_model": lambda s: np.abs(s.informed.x - s.x).max() < np.abs(s.plain.x - s.x).mean(),
    "own_instrument": lambda s: (
        all(
            result.converged and np.isclose(result.error_estimate, error, rtol=0.25)
            for result, error in zip(s.results, s.errors, strict=True)
        )
        and abs(s.refined.operator.depth - 0.9) < 0.003
        and worst_error(s.refined.x[None], s.x[None]) < 2 * s.refined.error_estimate < 0.1
    ),
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_an_example(path, in_scratch):
    matplotlib.use("agg")
    assert CLAIMS[path.stem](SimpleNamespace(**runpy.run_path(str(path))))
    assert f"({path.name})" in (FOLDER / "README.md").read_text("utf-8")
