"""A whole instrument in one file: a microscope with a modulator in its pupil.

The modulator shows one screen of phases for each image, so z = F⁻¹[pupil · screen · Fx].
Its depth, the phase that it gives over the phase that is asked of it, is learned from the images.
"""

import numpy as np
import skimage.data
from scipy.fft import fft2, fftfreq, ifft2

import unsquare as us
from unsquare.operators.gram import Gram


class Microscope(us.Operator):
    """Both products take and give one flat row for each item."""

    spatial = True  # x is an image, so the learned priors suit it.
    parameters = ("depth",)  # Optional: attributes that `reconstruct` may refine.

    def __init__(self, pupil, screens, depth=1.0):
        super().__init__(pupil.shape, screens.shape, np.complex64)
        self.pupil, self.screens, self.depth = pupil, screens, depth
        self.filters = (pupil * np.exp(1j * depth * screens)).astype(self.dtype)

    def replace(self, depth):
        """The same instrument with other values of its parameters."""
        return Microscope(self.pupil, self.screens, depth)

    def forward_rows(self, x, threads):
        spectra = fft2(x.reshape(-1, 1, *self.signal_shape), workers=threads)
        return ifft2(self.filters * spectra, workers=threads).reshape(len(x), -1)

    def backward_rows(self, z, threads):
        spectra = fft2(z.reshape(-1, *self.measurement_shape), workers=threads)
        total = (self.filters.conj() * spectra).sum(axis=1)
        return ifft2(total, workers=threads).reshape(len(z), -1)

    def make_gram(self, dtype):
        """Optional: without it, AᴴA is known only by its products."""
        if dtype.kind == "f":  # A real x ties each frequency to its opposite.
            return super().make_gram(dtype)
        power = np.sum(np.abs(self.filters) ** 2, axis=0)
        return Filter(power / power.mean())


class Filter(Gram):
    """AᴴA multiplies each frequency by a gain. A Gram is scaled so that their mean is one."""

    def __init__(self, gains):
        super().__init__(gains.ravel(), np.ones(gains.size))
        self.gains = gains

    def filtered(self, x, factors):
        return ifft2(factors * fft2(x.reshape(-1, *self.gains.shape))).reshape(x.shape)

    def multiply(self, x, backend):
        return self.filtered(x, self.gains)

    def solve(self, q, p, rhs, x, backend):
        x[:] = self.filtered(rhs, 1 / (q[:, None, None] + p[:, None, None] * self.gains))
        return np.zeros(len(x), int)  # The passes that this took.

    def whiten(self, x):
        return self.filtered(x, self.gains**-0.5)


rng, f = np.random.default_rng(0), fftfreq(64)
pupil = np.exp(-3 * (f[:, None] ** 2 + f**2))  # The lens passes less of the finer detail.
screens = rng.uniform(0, 2 * np.pi, (6, 16, 16)).repeat(4, axis=1).repeat(4, axis=2)
A = Microscope(pupil, screens)

# Test the algebra before trusting it: ⟨Av, z⟩ = ⟨v, Aᴴz⟩, and G = d · AᴴA / ‖A‖².
v, z = (rng.standard_normal((*s, 2)) @ [1, 1j] for s in (A.signal_shape, A.measurement_shape))
assert np.isclose(np.vdot(A.forward(v), z), np.vdot(v, A.backward(z)), rtol=1e-4)
expected = A.backward(A.forward(v)) * v.size / np.sum(np.abs(A.filters) ** 2)
assert np.allclose(A.gram(real=False).multiply(v, None), expected, atol=1e-4)

grey = skimage.data.camera().reshape(64, 8, 64, 8).mean(axis=(1, 3)) / 255
x = (1 + grey) / 2 * np.exp(1j * grey)
mean = us.measure(A, x).mean()

print("Photons a pixel   Converged   Passes   Estimated error   True error")
results, errors = [], []
for photons in (1e3, 1e4):
    y = us.measure(A, x, us.PoissonNoise(mean / photons), seed=rng)
    results.append(result := us.reconstruct(A, y))  # The noise is learned.
    errors.append(us.relative_error(result.x, x))
    verdict = f"{result.converged!s:>11} {result.passes:8} {result.error_estimate:17.4f}"
    print(f"{photons:15.0f} {verdict} {errors[-1]:12.4f}")
print(result.message)

# A modulator that gives a tenth less phase than it should.
y = us.measure(A.replace(depth=0.9), x, us.PoissonNoise(mean / 1e3), seed=rng)
refined = us.reconstruct(A, y)
print(f"Depth {refined.operator.depth:.3f}, error {us.relative_error(refined.x, x):.4f}")
print(refined.message)
