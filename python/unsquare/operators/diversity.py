"""How many of an operator's measurements tell something that the others do not."""

import math

import numpy as np

from unsquare._arrays import standard_normal, working_dtype
from unsquare._resources import thread_count
from unsquare.backends import Cpu
from unsquare.operators.base import Operator
from unsquare.operators.gram import Gram


def diversity(A: Operator, gram: Gram, real: bool) -> float:
    """One for a random operator; a half if every measurement is made twice. It is kept.

    For z = Ax, the part of z/|z| that is uncorrelated with z is new to a random A, and only the
    share 1/δ of it lies in A's range. Repeated masks, oversampled patterns and the mirror symmetry
    of real masks on a real signal all raise that share.
    """
    return A.keep(("diversity", real), lambda: _measure(A, gram, real))


def _measure(A: Operator, gram: Gram, real: bool) -> float:
    n, d = A.shape
    delta, backend = n / d, Cpu(thread_count(None))
    if d < 4 or A.is_plainly_diverse(real=real):
        return 1.0
    # So many real numbers show the share to about 3%.
    probes = math.ceil(2000 / (d if real else 2 * d))
    dtype = working_dtype(A.dtype, real=real)
    rng = np.random.default_rng(0)
    # Any white signal will do, and a short one repeated out of step with the axes is cheap to draw.
    x = np.resize(standard_normal(rng, (min(probes * d, 16381),), dtype), (probes, d))
    # Or the strongest few directions would rule the fields, as the mean of a 0/1 matrix does.
    x = x if gram.diagonal else gram.whiten(x)
    size = backend.dots(x, image := gram.multiply(x, backend))
    scale = A.unit_scale * math.sqrt(delta * probes * d / size.sum())

    # The amplitude loss's gradient is Aᴴg for g = z − c z/|z|, which this c leaves uncorrelated.
    level = math.pi / 2 if real and A.is_real else 4 / math.pi
    y = np.full((probes, A.packed_length), level, A.real_dtype)
    back = np.empty_like(x)
    loss = A.run_pass(backend.gradient_rule("amplitude", y), x, back, scale, backend)[0]
    loss -= level * (y.shape[1] - n)  # The padding, where z is zero.
    stiffness = (scale / A.unit_scale) ** 2
    along = backend.dots(x, back)
    backend.combine(back, (1, back), (-along / size, image))
    fitted = np.zeros_like(x)
    gram.solve(np.full(probes, 1e-6), np.ones(probes), back, fitted, backend)
    inside = backend.dots(back, fitted).sum() / (stiffness * loss - along**2 / size).sum()

    expected = gram.lit_share * (1 - 1 / d) / (delta * (2 if real and not A.is_real else 1))
    ratio = expected / max(inside, 1e-30)
    return float(ratio) if ratio < 0.8 else 1.0
