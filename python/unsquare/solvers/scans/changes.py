"""Changes to the model of a scan. Each is yielded with the gain on held frames that it needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from unsquare.priors import Prior
from unsquare.solvers.scans import gauge, limits
from unsquare.solvers.scans.gauge import norm
from unsquare.solvers.scans.held_out import Misfit
from unsquare.solvers.scans.scan import Fit, Scan

Tries = Iterator[tuple[Fit, float]]


@dataclass(frozen=True)
class Request:
    optional: frozenset[str]
    """Learned if the held frames support it. A pupil is "probe" here."""
    required: frozenset[str]
    smoothing: float
    """As a share of the usual."""
    tol: float
    prior: Prior | None
    """It finishes what the smoothing began."""
    insists: bool
    """Whether that was asked for, and so is used even if the held frames do not gain by it."""
    unit: Callable[[Fit], float]
    """What takes a fit's x to the user's units."""

    @property
    def allowed(self) -> frozenset[str]:
        return self.optional | self.required


@dataclass(frozen=True)
class Changes:
    scan: Scan
    given: Fit
    request: Request

    def drift(self, fit: Fit) -> Tries:
        """Left free, it would let the prior flatten x: with a Gaussian probe the two just trade."""
        scan = self.scan
        if "exposure" not in fit.learned or fit.drifts or scan.A.is_spectral:
            return
        # Exposures that scatter have some trend by chance.
        if np.std(np.log(fit.exposure / self.given.exposure)[scan.used]) > limits.SCATTERED:
            yield replace(fit, drifts=True), limits.GAIN
        elif Misfit.of(scan, fit, scan.used).systematic(limits.NOISE_MARGIN) > 0:
            yield replace(fit, drifts=True), limits.EARLY_GAIN

    def background(self, fit: Fit) -> Tries:
        visible = self._darkest > (0 if self.scan.A.is_spectral else limits.FAINT_BACKGROUND)
        if "background" in self.request.allowed - fit.learned and visible:
            yield self.with_background(fit), limits.GAIN

    def more_modes(self, fit: Fit) -> Tries:
        """Two at a time, since a beam that shakes or is too wide has one for each axis."""
        count = len(fit.modes)
        if (
            "modes" in self.request.allowed
            and "probe" in fit.learned
            and count + 2 <= limits.MOST_MODES
        ):
            modes = gauge.orthogonal(fit.modes)
            size, seeds = min(0.15 * norm(modes), 0.5 * norm(modes[-1])), []
            for ramp in np.ix_(*(np.linspace(-1, 1, n) for n in modes.shape[1:])):
                seed = modes[count // 2] * ramp
                seed -= sum(m * np.sum(m.conj() * seed) / (norm(m) ** 2 + 1e-30) for m in modes)
                seeds.append(seed * size / (norm(seed) + 1e-30))
            more = np.array([*modes, *seeds], modes.dtype)
            yield replace(fit, modes=more), limits.MODE_GAIN * max(count - 1, 0.5)

    def plainer(self, fit: Fit) -> Tries:
        """What was given stands, unless refining it has gained something."""
        given, optional = self.given, self.request.optional & fit.learned

        def back(name: str, **fields: np.ndarray) -> tuple[Fit, float]:
            return replace(fit, learned=fit.learned - {name}, **fields), -limits.GAIN / 2  # type: ignore[arg-type]

        if "positions" in optional and np.std(fit.places - given.places) < limits.NEAR_POSITIONS:
            yield back("positions", places=given.places)
        if (
            "exposure" in optional
            and np.std(np.log(fit.exposure / given.exposure)) < limits.NEAR_EXPOSURES
        ):
            yield back("exposure", exposure=given.exposure)
        if "probe" in optional and len(fit.modes) == len(given.modes):
            factor = np.sum(given.modes[0].conj() * fit.modes[0]) / norm(given.modes[0]) ** 2
            yield back("probe", modes=given.modes, canvas=fit.canvas * factor)

    def smoothness(self, fit: Fit) -> Tries:
        usual = self.smoothed(fit).smoothness
        # More of it costs slow contrast, which only a far field's held frames would miss.
        for times in (0.4, 2.5)[: 1 + self.scan.A.is_far] if fit.smoothness else ():
            onward = (times > 1) == (fit.smoothness > usual) or 0.5 < fit.smoothness / usual < 2
            if onward and 0.1 < times * fit.smoothness / usual < 10:
                yield replace(fit, smoothness=times * fit.smoothness), 0

    def loss(self, fit: Fit) -> Tries:
        if fit.poisson and not (self.scan.detector.known and self.scan.detector.shot):
            yield replace(fit, poisson=False), 0

    def with_background(self, fit: Fit) -> Fit:
        return replace(fit, background=max(self._darkest / 2, 1e-6)).learning("background")

    def smoothed(self, fit: Fit) -> Fit:
        scan, (factor, power) = self.scan, limits.SMOOTHNESS
        points = np.count_nonzero(gauge.view_of(scan, fit, scan.used))
        photons = min(float(scan.frames.counts[scan.used].sum() / fit.noise / points), 1e6)
        return replace(fit, smoothness=self.request.smoothing * factor * photons**power)

    @property
    def _darkest(self) -> float:
        frames = self.scan.frames
        return float(min(np.nanquantile(frames.pattern, 0.1), frames.levels[self.scan.used].min()))
