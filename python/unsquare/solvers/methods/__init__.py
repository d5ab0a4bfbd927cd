"""Iterations that take a start towards a signal that fits the data."""

from functools import partial

from unsquare.solvers.methods.amp import amp
from unsquare.solvers.methods.base import Descent, Method
from unsquare.solvers.methods.gradient import barzilai_borwein
from unsquare.solvers.methods.gvamp import gvamp
from unsquare.solvers.methods.lbfgs import lbfgs
from unsquare.solvers.methods.projections import projections
from unsquare.solvers.methods.wirtinger import wirtinger

METHODS: dict[str, Method] = {
    "gvamp": gvamp,
    "amp": amp,
    "lbfgs": Descent(lbfgs),
    "lbfgs-poisson": Descent(partial(lbfgs, loss_name="poisson")),
    "wirtinger": Descent(wirtinger),
    "projections": Descent(projections),
    "gradient": Descent(barzilai_borwein),
}
METHOD_NAMES = ["auto", *METHODS]
