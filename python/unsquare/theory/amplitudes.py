"""The posterior of the amplitude r = |z| given each of several y, for a standard Gaussian z.

The likelihood may be narrow, have jumps or have several peaks, so each y gets its own panels.
"""

import math
from functools import cached_property

import numpy as np

from unsquare._arrays import Array
from unsquare.channels.quadrature import LogLikelihood
from unsquare.theory.panels import Panels, refine

IMPOSSIBLE = -1e300  # Stands for log 0, and can be subtracted from itself.
EITHER_SIDE = (1 - 1e-12, 1.0, 1 + 1e-12)  # An amplitude may lie on the very edge of a bin.
_SCAN = np.linspace(1e-12, 1, 65)
_ZOOM = np.linspace(-1, 1, 9)


def log_amplitude_density(r: Array, beta: int) -> Array:
    """The log density of |G|, for a real (β = 1) or complex (β = 2) G with E|G|² = 1."""
    density: Array = np.log(2 * r) - r**2 if beta == 2 else (math.log(2 / math.pi) - r**2) / 2
    return density


class Amplitudes:
    """Panels in r on which p(y | r) is smooth, and outside which the posterior is negligible.

    Args:
        log_likelihood: Of y, given r in units of the root mean square amplitude.
        guess: For each y, an r at which to look for a peak too narrow for a scan to find.
        tolerance: The share of the posterior by which a panel's integral may be off.
        reach: The largest r to consider. By default the prior has fallen by e^90 there.
    """

    def __init__(
        self,
        log_likelihood: LogLikelihood,
        beta: int,
        y: Array,
        guess: Array,
        tolerance: float,
        reach: float | None = None,
    ) -> None:
        self.log_likelihood, self.beta, self.y = log_likelihood, beta, y
        self._jumps = [(np.zeros(0, int), np.zeros(0))]
        self._rows = np.arange(len(y))
        grid = _SCAN * (reach or math.sqrt(180 / beta))
        scan = self._height(self._rows[:, np.newaxis], grid)
        peak, self._top = self._find_peak(grid, scan, guess)
        # Within the usual reach, a y whose density underflows is not worth resolving.
        self._possible = self._top > (IMPOSSIBLE / 2 if reach else -700)
        self.low, self.high = self._find_ends(grid, scan, peak, self._top + math.log(tolerance) - 3)
        possible = np.tile(self._possible, 3)
        edges, owner = np.r_[self.low, peak, self.high], np.tile(self._rows, 3)
        width = np.maximum(self.high - self.low, 1e-300)
        self.panels = refine(
            Panels.between(edges[possible], owner[possible]),
            lambda row, r: self._relative_height(row, r) / width[row],
            tolerance,
            split_at=self._jump_or_middle,
        )

    @property
    def jumps(self) -> tuple[Array, Array]:
        """The index of y, and the amplitude, of each jump in the likelihood."""
        owners, places = zip(*self._jumps, strict=True)
        return np.concatenate(owners), np.concatenate(places)

    @cached_property
    def log_density(self) -> Array:
        """log p(y)."""
        owner, _, weight = self._weigh(self.panels)
        total = np.bincount(owner, weight.sum(axis=1), len(self.y))
        with np.errstate(divide="ignore"):
            log_density: Array = np.log(total) + self._top
        return log_density

    @cached_property
    def expected_intensity(self) -> Array:
        """m(y) = E[r² | y], or its prior value 1 where y cannot occur."""
        owner, r, weight = self.posterior()
        m = np.bincount(owner, (weight * r**2).sum(axis=1), len(self.y))
        return np.where(m > 0, m, 1.0)

    def posterior(self, width: float | None = None) -> tuple[Array, Array, Array]:
        """For each panel, none wider than ``width``: its y's index, amplitudes, probabilities."""
        owner, r, weight = self._weigh(self.panels.narrowed(width) if width else self.panels)
        total = np.bincount(owner, weight.sum(axis=1), len(self.y))
        return owner, r, weight / np.maximum(total[owner, np.newaxis], 1e-300)

    def _weigh(self, panels: Panels) -> tuple[Array, Array, Array]:
        r, weight = panels.rule()
        row = panels.owner[:, np.newaxis]
        log_prior = log_amplitude_density(r, self.beta)
        log_weight = self.log_likelihood(self.y[row], r) + log_prior - self._top[row]
        return panels.owner, r, weight * np.exp(np.minimum(log_weight, 300))

    def _height(self, row: Array, r: Array) -> Array:
        height: Array = self.log_likelihood(self.y[row], r) - self.beta / 2 * r**2
        return height

    def _relative_height(self, row: Array, r: Array) -> Array:
        height: Array = np.exp(np.minimum(self._height(row, r) - self._top[row], 300))
        return height

    def _find_peak(self, grid: Array, scan: Array, guess: Array) -> tuple[Array, Array]:
        peak, top = grid[scan.argmax(axis=1)], scan.max(axis=1)

        def improve(rows: Array, r: Array) -> Array:
            """Move these rows' peaks to any higher r. Returns how much the heights vary."""
            r = np.clip(r, grid[0], grid[-1])
            height = self._height(rows[:, np.newaxis], r)
            best = np.arange(len(rows)), height.argmax(axis=1)
            peak[rows] = np.where(height[best] > top[rows], r[best], peak[rows])
            top[rows] = np.maximum(height[best], top[rows])
            return np.asarray(np.ptp(height, axis=1))

        improve(self._rows, np.outer(guess, EITHER_SIDE))
        lost = np.flatnonzero(top < IMPOSSIBLE / 2)
        improve(lost, np.tile(np.linspace(0, grid[-1], 1024), (len(lost), 1)))
        rows, spacing = self._rows, grid[1]
        for _ in range(20):
            unresolved = improve(rows, peak[rows, np.newaxis] + spacing * _ZOOM) > 2
            rows, spacing = rows[unresolved], spacing / 4
            if not len(rows):
                break
        self._jumps.append((rows, peak[rows]))
        return peak, top

    def _find_ends(self, grid: Array, scan: Array, peak: Array, level: Array) -> Array:
        """The outermost amplitudes at which the height crosses ``level``."""
        kept = scan > level[:, np.newaxis]
        first = np.minimum(np.where(kept, grid, np.inf).min(axis=1), peak)
        last = np.maximum(np.where(kept, grid, 0).max(axis=1), peak)
        inside, rows = np.r_[first, last], np.tile(self._rows, 2)
        outside = np.clip(np.r_[first - grid[1], last + grid[1]], grid[0], grid[-1])
        active = np.flatnonzero(self._possible[rows])
        for _ in range(44):
            r = np.linspace(inside[active], outside[active], 3, axis=1)
            height = self._height(rows[active, np.newaxis], r)
            within = height[:, 1] > level[rows[active]]
            inside[active[within]], outside[active[~within]] = r[within, 1], r[~within, 1]
            active = active[height[:, 0] - height[:, 2] > 2]
            if not len(active):
                break
        self._jumps.append((rows[active], inside[active]))
        outside[active] = inside[active]
        return np.reshape(outside, (2, -1))

    def _jump_or_middle(self, panels: Panels) -> Array:
        """Follow the steepest rise in each panel; it is a jump if it outlasts the zoom."""
        at: Array = (panels.low + panels.high) / 2
        margin = 1e-11 * (panels.high - panels.low)
        low, high, active = panels.low + margin, panels.high - margin, np.arange(len(at))
        earlier = np.zeros(len(at))
        for _ in range(11):
            r = np.linspace(low, high, 17, axis=1)
            rises = np.abs(np.diff(self._relative_height(panels.owner[active, np.newaxis], r)))
            row, step = np.arange(len(active)), rises.argmax(axis=1)
            lasts = rises[row, step] > earlier / 2
            row, step, active = row[lasts], step[lasts], active[lasts]
            low, high, earlier = r[row, step], r[row, step + 1], rises[row, step]
            if not len(active):
                break
        at[active] = high
        self._jumps.append((panels.owner[active], high))
        return at
