"""Seeded problems: solvable, hopeless and mismatched. The benchmarks have a sweep of their own."""

import warnings

import numpy as np
import scipy.sparse
import skimage.data
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator

import unsquare as us

PHOTOS = [
    skimage.data.camera(),
    skimage.data.astronaut()[..., 1],
    skimage.data.brick(),
    skimage.data.moon(),
]


def white(rng, shape, real=False):
    return rng.standard_normal(shape) + (0 if real else 1j * rng.standard_normal(shape))


def signal(rng, shape, real=False):
    if rng.random() < 0.4:
        return white(rng, shape, real)

    def crop():
        step = rng.integers(2, 5)
        top, left = (rng.integers(512 - step * size + 1) for size in shape)
        return PHOTOS[rng.integers(4)][top::step, left::step][: shape[0], : shape[1]] / 255 + 0.02

    return crop() if real else crop() * np.exp(2j * crop())


def diffraction(rng, counts, real=False, kinds=("quaternary", "phase", "octanary"), **options):
    shape = tuple(rng.choice([16, 24, 32, 48, 64], 2))
    if options.pop("padded", False):
        options["pattern_shape"] = [2 * size for size in shape]
    A = us.CodedDiffraction.random(
        shape, rng.choice(counts), kind=rng.choice(kinds), seed=rng, **options
    )
    return A, signal(rng, shape, real)


def shaped(rng, count, change):
    A, x = diffraction(rng, [count], kinds=["phase"])
    return us.CodedDiffraction(change(np.array(A.masks)).astype(np.complex64)), x


def beam(masks):
    down, across = (np.linspace(-1, 1, size) for size in masks.shape[1:])
    return masks * np.exp(-(down[:, None] ** 2) - across**2)


def elements(size):
    return lambda masks: masks[:, ::size, ::size].repeat(size, 1).repeat(size, 2)


def dense(rng, deltas, real=False, sizes=(16, 32, 64, 128)):
    d = rng.choice(sizes)
    return us.Dense.gaussian(int(rng.uniform(*deltas) * d), d, real=real, seed=rng), white(
        rng, d, real
    )


def mirrors(rng):
    d = rng.choice([32, 64, 128])
    return us.Dense(1.0 * (rng.random((8 * d, d)) < 0.5)), white(rng, d)


def masked(make_masks, counts=(4, 6, 8), make_signal=signal, hidden=False):
    """make_masks(rng, shape of the stack). A hidden operator tells nothing of itself."""

    def make(rng):
        shape = tuple(rng.choice([24, 32, 40], 2))
        masks = make_masks(rng, (rng.choice(counts), *shape)).astype(np.complex64)
        A, x = us.CodedDiffraction(masks, centered=False), make_signal(rng, shape)
        return (opaque(A), x.ravel()) if hidden or rng.random() < 0.3 else (A, x)

    return make


def opaque(A):
    return LinearOperator(A.shape, A.matvec, A.rmatvec, dtype=A.dtype)


def phases(rng, shape):
    return np.exp(2j * np.pi * rng.random(shape))


def smooth(rng, shape):
    field = gaussian_filter(rng.standard_normal(shape), rng.uniform(1, 3), axes=(1, 2))
    return np.exp(1j * rng.uniform(1.5, 4) * field / field.std())


def stripes(rng, shape):
    count, rows, columns = shape
    down, across = np.indices((rows, columns))
    along = [down, across, (down + across) % min(rows, columns)][rng.integers(3)]
    return phases(rng, (count, rows + columns))[:, along]


def tiles(rng, shape):
    down, across = rng.choice([1, 2, 4]), rng.choice([2, 4])
    return np.tile(phases(rng, (shape[0], shape[1] // down, shape[2] // across)), (down, across))


def lenses(rng, shape):
    down, across = np.indices(shape[1:]) - np.array(shape[1:])[:, None, None] / 2
    return np.exp(1j * rng.uniform(-0.1, 0.1, (shape[0], 1, 1)) * (down**2 + across**2))


def moved_diffuser(rng, shape):
    plate = phases(rng, shape[1:])
    return np.stack([np.roll(plate, step * rng.integers(1, 3), 1) for step in range(shape[0])])


def two_windows(rng, shape):
    across = np.linspace(-1, 1, shape[2])
    sides = np.resize([1, -1], (shape[0], 1, 1))
    edge = rng.choice([1e-3, 0.03])
    return phases(rng, shape) * (1 + np.tanh((sides * across + 0.15) / edge))


def two_pieces(real):
    def make(rng, shape):
        across = np.linspace(-1, 1, shape[1])
        turn = rng.choice([-1, 1]) if real else phases(rng, ())
        return signal(rng, shape, real) * ((across < -0.3) + turn * (across > 0.3))

    return make


def points(rng, shape):
    x = rng.choice([0, 0, 1e-3, 1e-2]) * white(rng, shape)
    count = rng.integers(1, 7)
    x.flat[rng.choice(x.size, count, replace=False)] += rng.choice([1, 0.7], count)
    return x if x.imag.any() or rng.random() < 0.5 else x.real


def letters(alphabet):
    return lambda rng, shape: rng.choice(np.array(alphabet), shape)


def sample(rng, shape, phase):
    amplitude, depth = (np.abs(signal(rng, shape, True)) for _ in range(2))
    depth = gaussian_filter(depth, rng.uniform(0, 2))
    depth = (depth - depth.mean()) / depth.std()
    return (1 - rng.uniform(0, 0.6) * amplitude / amplitude.max()) * np.exp(1j * phase * depth)


def holograms(distances, phase):
    def make(rng):
        shape = tuple(rng.choice([32, 48], 2))
        down, across = np.ix_(*map(np.fft.fftfreq, shape))
        z = rng.uniform(*distances, (rng.integers(3, 7), 1, 1))
        transfer = np.exp(-1j * np.pi * z * (down**2 + across**2)).astype(np.complex64)
        A = LinearOperator(
            (transfer.size, transfer[0].size),
            lambda x: np.fft.ifft2(transfer * np.fft.fft2(x.reshape(shape))).ravel(),
            lambda y: np.fft.ifft2(
                (transfer.conj() * np.fft.fft2(y.reshape(transfer.shape))).sum(0)
            ).ravel(),
            dtype=np.complex64,
        )
        return A, sample(rng, shape, rng.uniform(*phase)).ravel()

    return make


def scan(steps, phase):
    def make(rng):
        side, step = 16, rng.choice(steps)
        corners = np.indices((5, 5)).reshape(2, -1).T * step + rng.integers(2, size=(25, 2))
        shape = tuple(corners.max(axis=0) + side)
        radius = np.hypot(*np.indices((side, side)) - 7.5)
        probe = np.exp(
            -((radius / 6) ** rng.choice([2, 6])) + 1j * rng.uniform(0, 0.15) * radius**2
        )
        probe, places = probe.astype(np.complex64), np.arange(np.prod(shape)).reshape(shape)
        windows = np.stack([places[i : i + side, j : j + side] for i, j in corners])

        def backward(z):
            waves = probe.conj() * np.fft.ifft2(z.reshape(windows.shape), norm="ortho")
            x = np.zeros(places.size, np.complex64)
            np.add.at(x, windows, waves)
            return x

        def forward(x):
            return np.fft.fft2(probe * x.ravel()[windows], norm="ortho").ravel()

        A = LinearOperator((windows.size, places.size), forward, backward, dtype=np.complex64)
        return A, sample(rng, shape, rng.uniform(*phase)).ravel()

    return make


def banded(rng):
    d, width, real = rng.choice([100, 300, 600]), rng.choice([3, 6, 20]), rng.random() < 0.3
    rows = np.arange(6 * d)[:, None] + np.zeros(width, int)
    columns = (rows // 6 + np.arange(width)) % d
    values = white(rng, rows.size, real)
    return scipy.sparse.csr_array((values, (rows.ravel(), columns.ravel()))), white(rng, d, real)


def undeclared_real(rng):
    d = rng.choice([32, 64, 128])
    x = white(rng, d, True) + 1j * rng.choice([0, 0.03, 0.2]) * white(rng, d, True)
    return us.Dense(rng.standard_normal((8 * d, d))), x


def deficient(rng):
    d = rng.choice([40, 100])
    rank = d - rng.integers(1, 9)
    return us.Dense(white(rng, (6 * d, rank)) @ white(rng, (rank, d))), white(rng, d)


def any_noise(rng, y):
    spoil = [clean, photons(10, 300), photons(300, 1e5), camera_levels, faint_read_noise]
    return spoil[rng.integers(5)](rng, y)


def faint_read_noise(rng, y):
    return y + rng.uniform(0.001, 0.03) * y.mean() * rng.standard_normal(y.shape)


def camera_levels(rng, y):
    """With the offset taken off, and in the units of y."""
    gain, level = rng.choice([0.4, 1, 2.5]), y.mean() / rng.uniform(100, 3000)
    return level * np.round(gain * rng.poisson(y / level / gain) + rng.normal(0, 3, y.shape))


def photons(low, high):
    def count(rng, y):
        gain = y.mean() / np.exp(rng.uniform(np.log(low), np.log(high)))
        return gain * rng.poisson(y / gain)

    return count


def clean(rng, y):
    return y


def read_noise(rng, y):
    return y + rng.uniform(0.01, 0.5) * y.mean() * rng.standard_normal(y.shape)


def two_swapped(rng, y):
    return y[[1, 0, *range(2, len(y))]]


def usual(rng):
    return diffraction(rng, [4, 6, 8], real=rng.random() < 0.3)


# Each kind makes an operator and a signal, then spoils the intensities.
SOLVABLE = {
    "complex, 3 to 6 patterns": (
        lambda rng: diffraction(rng, [3, 4, 6], kinds=["quaternary", "phase"]),
        clean,
    ),
    "real, 2 or 3 patterns": (lambda rng: diffraction(rng, [2, 3], real=True), clean),
    "2 to 1,000 photons": (usual, photons(2, 1000)),
    "Gaussian noise": (usual, read_noise),
    "±1 masks": (lambda rng: diffraction(rng, [4], rng.random() < 0.5, ["sign"]), clean),
    "0/1 masks": (lambda rng: diffraction(rng, [8], rng.random() < 0.5, ["binary"]), clean),
    "uneven beam": (lambda rng: shaped(rng, 4, beam), clean),
    "mask elements of 2 or 4 pixels": (
        lambda rng: shaped(rng, 4, elements(rng.choice([2, 4]))),
        clean,
    ),
    "oversampled, 2 patterns": (
        lambda rng: diffraction(rng, [2], kinds=["phase"], padded=True),
        clean,
    ),
    "dense, δ from 3 to 6": (lambda rng: dense(rng, (3, 6), rng.random() < 0.3), clean),
    "dense, δ from 5 to 8, noisy": (
        lambda rng: dense(rng, (5, 8), rng.random() < 0.3),
        photons(20, 1000),
    ),
    "0/1 matrix": (mirrors, clean),
}
DOUBTFUL = {
    "1 or 2 patterns": (lambda rng: diffraction(rng, [1, 2]), clean),
    "1 to 3 patterns, noisy": (lambda rng: diffraction(rng, [1, 2, 3]), photons(0.3, 300)),
    "small dense, δ from 1 to 2.6": (
        lambda rng: dense(rng, (1, 2.6), sizes=(8, 16, 32, 64)),
        clean,
    ),
    "small real dense, δ from 0.7 to 1.8": (
        lambda rng: dense(rng, (0.7, 1.8), True, (8, 16, 32, 64)),
        clean,
    ),
    "small dense, noisy": (lambda rng: dense(rng, (2, 4), sizes=(8, 16, 32)), photons(1, 300)),
    "one mask repeated": (lambda rng: shaped(rng, 4, lambda masks: masks[[0, 0, 0, 0]]), clean),
    "masks in reverse order": (usual, lambda rng, y: y[::-1]),
    "one of 2 or 3 patterns flipped": (
        lambda rng: diffraction(rng, [2, 3], rng.random() < 0.5),
        lambda rng, y: np.stack([y[0, ::-1], *y[1:]]),
    ),
    "two masks swapped": (usual, two_swapped),
    "patterns flipped on one axis": (usual, lambda rng, y: y[:, ::-1]),
    "amplitudes for intensities": (usual, lambda rng, y: np.sqrt(y)),
    "unknown background": (usual, lambda rng, y: y + rng.uniform(0.02, 1) * y.mean()),
    "pure noise": (usual, lambda rng, y: rng.exponential(size=y.shape)),
}


STRUCTURED = {
    "smooth masks": masked(smooth),
    "lenses": masked(lenses),
    "a moved diffuser": masked(moved_diffuser),
    "two windows": masked(two_windows, [8, 10]),
    "holograms of a thin sample": holograms((10, 120), (0.1, 0.5)),
    "a scan of a thin sample": scan([2, 3, 4], (0.1, 0.5)),
}
TREACHEROUS = {
    "stripes": masked(stripes),
    "tiles": masked(tiles),
    "one or two lenses": masked(lenses, [1, 2], lambda rng, shape: signal(rng, shape, True)),
    "two pieces": masked(two_windows, [8, 10], two_pieces(False)),
    "two real pieces": masked(two_windows, [4, 8], two_pieces(True)),
    "points behind quarter turns": masked(letters([1, 1j, -1, -1j]), [2, 3, 4, 8], points),
    "points behind signs": masked(letters([1, -1]), [3, 4, 8], points),
    "points behind shutters": masked(letters([0, 1]), [8, 12], points),
    "holograms through focus": holograms((-6, 6), (0.1, 0.6)),
    "holograms of a thick sample": holograms((5, 60), (0.8, 2.5)),
    "a scan of a thick sample": scan([3, 4, 6, 8], (0.8, 2.5)),
    "a banded matrix": banded,
    "a matrix short of full rank": deficient,
    "a nearly real signal under a real matrix": undeclared_real,
}
KINDS = (
    SOLVABLE
    | DOUBTFUL
    | {name: (make, any_noise) for name, make in (STRUCTURED | TREACHEROUS).items()}
)


def true_error(A, result, x):
    view = slice(None) if result.field_of_view is None else result.field_of_view
    forms = [result.x, result.x.conj()] if us.as_operator(A).is_real else [result.x]
    return min(us.relative_error(form[view], x[view]) for form in forms)


def solved(kind, seed):
    """The result, and its true error."""
    rng = np.random.default_rng([seed, *kind.encode()])
    make, spoil = KINDS[kind]
    A, x = make(rng)
    with warnings.catch_warnings(action="ignore", category=us.ConvergenceWarning):
        result = us.reconstruct(A, spoil(rng, us.measure(A, x)), real=np.isrealobj(x))
    return result, true_error(A, result, x)


def trial(kind, seed):
    """Whether the result is called converged, and whether it is then further out than it says."""
    result, error = solved(kind, seed)
    return result.converged, result.converged and error > 2 * result.error_estimate + 1e-3
