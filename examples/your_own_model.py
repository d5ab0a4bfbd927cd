"""An operator, a noise model and a prior of your own."""

import numpy as np
from scipy.special import expit

import unsquare as us


class Filters(us.Operator):
    """Circular convolutions. Both products take and give one flat row for each item."""

    def __init__(self, kernels):
        super().__init__(kernels.shape[1:], kernels.shape, complex)
        self.spectra = np.fft.fft(kernels)

    def forward_rows(self, x, threads):
        return np.fft.ifft(self.spectra * np.fft.fft(x)[:, None]).reshape(len(x), -1)

    def backward_rows(self, z, threads):
        spectra = np.fft.fft(z.reshape(-1, *self.spectra.shape))
        return np.fft.ifft((self.spectra.conj() * spectra).sum(axis=1))


class Speckled(us.Channel):
    """Each intensity is off by a factor of about 1 ± 0.3."""

    spread = 0.3

    def log_likelihood(self, y, amplitude):
        deviation = np.log(y / amplitude**2) / self.spread + self.spread / 2
        return -(deviation**2) / 2 - np.log(y * self.spread * np.sqrt(2 * np.pi))

    def sample(self, amplitude, rng):
        return amplitude**2 * rng.lognormal(-(self.spread**2) / 2, self.spread, amplitude.shape)


def two_levels(noisy, variance):
    """The mean of an x of zeros and ones, given x plus white noise."""
    return expit((noisy - 0.5) / variance)


rng = np.random.default_rng(0)
A = Filters(rng.standard_normal((3, 512, 2)) @ [1, 1j])
x = rng.integers(2, size=512).astype(float)
y = us.measure(A, x, Speckled(), seed=1)

plain = us.reconstruct(A, y, real=True, noise=Speckled())
informed = us.reconstruct(A, y, real=True, noise=Speckled(), prior=two_levels)
print(f"Error {us.relative_error(plain.x, x):.2g} with no prior")
print(f"Error {us.relative_error(informed.x, x):.2g} knowing the two levels")
