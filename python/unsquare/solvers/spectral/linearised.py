"""Message passing linearised where it knows nothing of x: L_n, M_LAMP and M_TAP, never formed.

A is scaled to ‖A‖²_F = n, and J = diag(j) with j = E[|z|² | y] / E|z|² − 1.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, as_rows
from unsquare._resources import require_memory, thread_count
from unsquare.channels import Channel
from unsquare.channels.choice import as_channel
from unsquare.data.intensities import Intensities
from unsquare.operators import OperatorLike, as_operator, data_matrix
from unsquare.operators.base import LinearOperator
from unsquare.operators.external import square_operator
from unsquare.operators.sampling import Sampling
from unsquare.preprocess import inverse


def linearised_amp(
    A: OperatorLike, y: ArrayLike, *, noise: Channel | None = None
) -> LinearOperator:
    """L_n = [AᴴJA, −AᴴJ²; A, −J], equation (135) of Mondelli and Montanari, of size d + n.

    Its eigenvalues are those of `lamp_matrix` and d zeros. They need not be real.
    """
    model = _linearise(A, y, noise)
    (n, d), j = model.A.shape, model.j

    def product(rows: Array) -> Array:
        fields = model.forward(rows[:, :d]) - j * rows[:, d:]
        return np.hstack([model.backward(j * fields), fields])

    def adjoint(rows: Array) -> Array:
        fields = j * model.forward(rows[:, :d]) + rows[:, d:]
        return np.hstack([model.backward(fields), -j * fields])

    return square_operator(d + n, model.A.dtype, product, adjoint)


def lamp_matrix(A: OperatorLike, y: ArrayLike, *, noise: Channel | None = None) -> LinearOperator:
    """M_LAMP = (AAᴴ − I) J of Maillard et al., of size n. An eigenvector u estimates x as AᴴJu."""
    model = _linearise(A, y, noise)
    return square_operator(
        len(model.j),
        model.A.dtype,
        lambda rows: model.exchange(model.j * rows),
        lambda rows: model.j * model.exchange(rows),
    )


def tap_matrix(A: OperatorLike, y: ArrayLike, *, noise: Channel | None = None) -> LinearOperator:
    """M_TAP = Aᴴ diag(``T*``) A − I of Maillard et al.

    ``T*`` = j / (1 + j) is cut off below at −40.
    """
    model = _linearise(A, y, noise)
    n, d = model.A.shape
    D = data_matrix(model.A, inverse()(1 + model.j))

    def product(rows: Array) -> Array:
        return np.asarray(n / d * D.forward_rows(rows, model.threads) - rows)

    return square_operator(d, D.dtype, product, product)


@dataclass(frozen=True)
class Linearised(Sampling):
    """One item's A and j. The products take and return rows."""

    j: Array
    threads: int

    def forward(self, x: Array) -> Array:
        rows = as_rows(x * self.scale, self.A.shape[1], self.A.dtype)
        return self.A.forward_rows(rows, self.threads)

    def backward(self, z: Array) -> Array:
        rows = as_rows(z * self.scale, self.A.shape[0], self.A.dtype)
        x = self.A.backward_rows(rows, self.threads)
        return self.stacking * x.real if self.real else x

    def exchange(self, z: Array) -> Array:
        """(AAᴴ − I) z: what each measurement hears from the others."""
        return np.asarray(self.forward(self.backward(z)) - z)


def _linearise(source: OperatorLike, y: ArrayLike, noise: Channel | None) -> Linearised:
    A, channel = as_operator(source), as_channel(noise)
    intensities = Intensities(A, y, None)
    if intensities.batch:
        raise ValueError(f"expected y of one item, but got a batch of {intensities.batch}")
    require_memory(3 * A.shape[0] * A.real_dtype.itemsize, "the linearised matrix")
    (block,) = intensities.blocks(1, channel)
    return Linearised(A, False, block.expected(A, channel)[0] - 1, thread_count(None))
