"""The law of y when a channel measures a Gaussian field, as a quadrature rule."""

import itertools
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unsquare._arrays import Array
from unsquare.channels import Channel, Noiseless
from unsquare.theory.amplitudes import EITHER_SIDE, IMPOSSIBLE, Amplitudes, log_amplitude_density
from unsquare.theory.panels import Panels, refine
from unsquare.theory.support import candidate_supports

FINE = 1e-9


class Rule(NamedTuple):
    """E f(y) ≈ Σ probability · f(y)."""

    y: Array
    probability: Array
    m: Array
    """E[|z|² | y] / E|z|²."""


class Law:
    """y ~ p(y | |z|) with z Gaussian, real (β = 1) or complex (β = 2), and E|z|² = intensity."""

    def __init__(self, channel: Channel, beta: int, intensity: float) -> None:
        self.channel, self.beta, self.intensity = channel, beta, intensity
        self.noiseless = isinstance(channel, Noiseless)
        totals = []
        supports = candidate_supports(channel, intensity, beta)
        for self.support, offset in itertools.product(supports, (False, True)):
            with np.errstate(over="ignore", invalid="ignore"):
                self._first_panels = self._cover(offset)
                if not len(self._first_panels.low):
                    continue
                self.panels = self.resolve(FINE)
                self.rule = self.rule_on(self.panels)
                _, probability, m = self.rule
                totals.append(probability.sum())
                # The second sum catches a total that is one only on average over the amplitudes.
                if abs(totals[-1] - 1) < 1e-5 and abs(probability @ m - 1) < 1e-4:
                    return
        found = f" (its mean total is {totals[0]:.6g})" if totals else ""
        raise ValueError(
            f"the likelihood of {type(channel).__name__} must integrate to one over y at every "
            f"amplitude, but does not{found}. If it is normalised, "
            "say where y lies with an attribute support = (low, high), or (low, high, step) for "
            "discrete values"
        )

    @cached_property
    def unit(self) -> float:
        """What `spectral` divides y by before it applies ``preprocess``."""
        unit = float(self.channel.mean_intensity(self.rule.probability @ self.rule.y))
        if not unit > 1e-9 * (self.rule.probability @ np.abs(self.rule.y)):
            raise ValueError(
                f"preprocess takes y / mean(y), but that mean is {unit:.3g}: "
                f"give {type(self.channel).__name__} a mean_intensity method"
            )
        return unit

    @cached_property
    def gaussian_threshold(self) -> float:
        """δ_u = 1 / E[(m − 1)²], equations (20) and (42) of Mondelli and Montanari."""
        spread = float(self.rule.probability @ (self.rule.m - 1) ** 2)
        return 1 / spread if spread > 1e-14 else math.inf  # Less is the quadrature's own error.

    def log_likelihood(self, y: Array, r: Array) -> Array:
        """Of a standardised amplitude. NaN, as from the log of a negative y, means impossible."""
        with np.errstate(all="ignore"):
            values = self.channel.log_likelihood(y, r * math.sqrt(self.intensity))
        return np.broadcast_to(np.fmax(values, IMPOSSIBLE), np.broadcast(y, r).shape)

    def exact_amplitude(self, y: Array) -> Array:
        """The standardised amplitude that gives y without noise."""
        amplitude: Array = np.sqrt(np.abs(y) / self.intensity)
        return amplitude

    def amplitudes(
        self, y: Array, tolerance: float = FINE / 10, reach: float | None = None
    ) -> Amplitudes:
        guess = self.exact_amplitude(y)
        return Amplitudes(self.log_likelihood, self.beta, y, guess, tolerance, reach)

    def is_possible(self, y: Array) -> Array:
        typical = np.tile([0.1, 1.0, 10.0], (len(y), 1))
        r = np.hstack([np.outer(self.exact_amplitude(y), EITHER_SIDE), typical])
        likely = (self.log_likelihood(y[:, np.newaxis], r) > IMPOSSIBLE).any(axis=1)
        return np.asarray(likely | self.noiseless)

    def resolve(self, tolerance: float) -> Panels:
        """Panels, in the support's coordinate, on which the density and m(y) are smooth."""

        def integrand(_: Array, coordinate: Array) -> Array:
            density, m = self._density_and_m(coordinate, tolerance / 10)
            return np.stack([density, density * m])

        return refine(self._first_panels, integrand, tolerance, integers=bool(self.support.step))

    def rule_on(self, panels: Panels, negligible: float = 0.0) -> Rule:
        coordinate, weight = panels.rule(integers=bool(self.support.step))
        density, m = self._density_and_m(coordinate, FINE / 10)
        probability = weight * density
        kept = ~(np.abs(probability) <= negligible)
        return Rule(self.support.value(coordinate[kept]), probability[kept], m[kept])

    def _density_and_m(self, coordinate: Array, tolerance: float) -> tuple[Array, Array]:
        y = self.support.value(coordinate)
        if self.noiseless:
            r = np.maximum(self.exact_amplitude(y), 1e-300)
            return np.exp(log_amplitude_density(r, self.beta)) / math.sqrt(self.intensity), r**2
        posterior = self.amplitudes(y.ravel(), tolerance)
        density = np.exp(posterior.log_density).reshape(y.shape)
        m = posterior.expected_intensity.reshape(y.shape)
        return density * self.support.jacobian(coordinate), m

    def _cover(self, offset: bool) -> Panels:
        """A first few panels over the y that matter, in any units; none if the total diverges.

        They spread out from zero, or with ``offset`` from the likeliest y, as over a dark level.
        """
        support = self.support
        if self.noiseless:
            # Graded towards zero: a small amplitude is what leaves the phase in doubt.
            r = np.r_[0, 3.0 ** np.arange(-15, 0), np.arange(1, math.sqrt(160 / self.beta), 0.75)]
            return Panels.between(r * math.sqrt(self.intensity))
        unit = support.step or 2.0 ** round(math.log2(self.intensity))
        sizes = unit * 2.0 ** np.arange(0 if support.step else -40, 41)
        origin = self._likeliest(sizes) if offset else support.origin if support.step else 0.0
        centre = support.coordinate(np.array(origin))
        probes = support.coordinate(origin + 1.5 * np.outer([-1, 1], sizes))
        density = self._density_and_m(probes, 1e-3)[0]
        masses = density * np.maximum(np.abs(probes - centre), bool(support.step))
        # A probe that the support has moved to its end stands for no range of y.
        masses[:, 1:][probes[:, 1:] == probes[:, :-1]] = 0
        masses[(probes - centre) * [[-1], [1]] <= 0] = 0
        if not (masses.max() < 1e6 and masses[:, -1].max() < 1e-6):
            return Panels.between(np.zeros(0))
        bulk = sizes[masses.max(axis=0).argmax()]
        edges = [0.0, 8 * support.step, -8 * support.step]
        for sign, mass in zip((-1, 1), masses, strict=True):
            if (mass > 1e-28).any():
                last = sizes[mass > 1e-28][-1]
                start = 32 * support.step or min(bulk, last)
                edges += [sign * size for size in sizes[(sizes >= start) & (sizes <= last)][::2]]
                edges += [sign * 2 * last, sign * 4 * last]
        if not support.step:
            edges += [min(-min(edges), bulk)]  # Noise that spills below zero blurs as far above it.
        ends = [end for end in (support.low, support.high) if math.isfinite(end)]
        coordinates = support.coordinate(np.r_[origin + np.array(edges), ends])
        if support.step:
            coordinates = np.r_[coordinates, coordinates.max() + 1]
        return Panels.between(coordinates)

    def _likeliest(self, sizes: Array) -> float:
        """The likeliest y at a typical amplitude."""
        y = np.r_[-sizes[::-1], 0, sizes]
        for _ in range(12):
            y = self.support.nearest(y)
            best = int(self.log_likelihood(y, np.ones(())).argmax())
            likeliest = float(y[best])
            y = np.linspace(y[max(best - 1, 0)], y[min(best + 1, len(y) - 1)], 33)
        return likeliest
