"""Arrays are C-contiguous, with one row for each item, in the operator's precision."""

from collections.abc import Callable, Sequence
from typing import Any

from unsquare._arrays import Array
from unsquare.backends import Engine, Weighing

INSTRUCTION_SET: str
INSTRUCTION_SETS: list[str]

class Rule: ...

def weights_rule(packed: Array) -> Rule: ...
def start_rule(y: Array, offset: float, centres: Array) -> Rule: ...
def start_sums(y: Array, offset: float, threads: int) -> Array: ...
def bands_rule(bands: Array, gains: Array) -> Rule: ...
def gradient_rule(loss: str, y: Array, saturated: Array | None = None) -> Rule: ...
def message_rule(
    channel: str,
    y: Array,
    fields: Array | None,
    scalars: Array,
    real: bool,
    saturated: Array | None = None,
    parameters: Array | None = None,
) -> Rule: ...
def weigh_messages(scalars: Array, sums: Array, weighing: Weighing) -> None: ...
def in_turn(
    masks: Engine,
    items: int,
    profile: Array | None,
    scale: float,
    real: bool,
    worth: float,
    weighing: Weighing,
    goal: float,
) -> InTurn: ...

class InTurn:
    def keep(self, rows: list[int]) -> None: ...
    def take_prior(
        self, rows: list[int], x: Array, precisions: list[float], threads: int
    ) -> None: ...
    def gather(self, rows: list[int], out: Array, threads: int) -> None: ...
    def renew(self, rule: Rule, fixed_variance: bool, out: Array, threads: int) -> None: ...
    def read_variances(self, out: Array) -> None: ...

class Operator:
    def packed_size(self) -> int: ...
    def pack(self, values: Array, padding: float, threads: int) -> Array: ...
    def unpack(self, packed: Array, threads: int) -> Array: ...
    def run_pass(
        self, rule: Rule, x: Array, out: Array, scale: float, threads: int, sums_only: bool = False
    ) -> Array: ...

class Diffraction(Operator):
    def forward(self, x: Array, out: Array, threads: int) -> None: ...
    def backward(self, z: Array, out: Array, threads: int) -> None: ...
    def amplitudes(self, x: Array, out: Array, threads: int) -> None: ...
    def light(self, scale: float, threads: int) -> Array: ...
    def layout(self) -> str: ...
    def is_even(self) -> bool: ...
    def masks(self) -> Array: ...

class Partial(Operator):
    def forward(self, x: Array, out: Array, threads: int) -> None: ...
    def backward(self, z: Array, out: Array, threads: int) -> None: ...

def diffraction(
    masks: Array,
    pattern_shape: Sequence[int],
    centered: bool,
    threads: int,
    transform: str = "auto",
) -> Diffraction: ...
def partial(
    axes: Sequence[int], places: Array, weights: Array, rows: Array, real: bool
) -> Partial: ...
def dense(matrix: Array) -> Operator: ...
def unfused(
    precision: Array,
    forward: Callable[[Array], Array],
    backward: Callable[[Array, bool], Array],
    rows: int,
    columns: int,
) -> Operator: ...

class Eigenpair:
    value: float
    passes: int
    converged: bool

class EigenSettings:
    def __init__(
        self,
        shifts: Sequence[float] | None,
        tol: float,
        max_passes: int,
        threads: int,
        monitor: Callable[[int, list[int]], None] | None,
        /,
    ) -> None: ...

def top_eigenvectors(
    operator: Engine, rule: Rule, scale: float, vectors: Array, settings: EigenSettings
) -> list[Eigenpair]: ...
def top_eigenvectors_of(
    map: Callable[[Array, Array], object], vectors: Array, settings: EigenSettings
) -> list[Eigenpair]: ...
def combine(out: Array | None, terms: Sequence[Array], weights: Array, threads: int) -> Array: ...
def squared_norms(values: Array, threads: int) -> Array: ...
def dots(a: Array, b: Array, threads: int) -> Array: ...
def round_trips(length: int, single: bool) -> Callable[[int], None]: ...

class Recording: ...

def recording(
    values: Array,
    valid: Array | None,
    dropped: Array,
    dark: Array,
    own_dark: Array | None,
    levels: tuple[float, float],
    scale: float,
    background: float,
    loss: tuple[float, float],
    flaws: Array | None,
    of_flaws: Array | None,
) -> Recording: ...
def sense(light: Array, flaws: Array) -> None: ...
def scatter(placings: Array, window: Array, out: Array, threads: int) -> None: ...
def gather(placings: Array, canvas: Array, out: Array, threads: int) -> None: ...
def weigh(placings: Array, canvas: Array, window: Array, threads: int) -> Array: ...

class Scan:
    def forward(self, x: Array, probe: Array, table: Array, out: Array, threads: int) -> None: ...
    def intensities(
        self, x: Array, probe: Array, table: Array, out: Array, threads: int
    ) -> None: ...
    def backward(self, out: Array, probe: Array, table: Array, z: Array, threads: int) -> None: ...
    def gradient(
        self,
        x: Array,
        probe: Array,
        table: Array,
        data: Recording,
        of_x: Array | None,
        of_probe: Array | None,
        threads: int,
    ) -> Array: ...
    def sweep(
        self,
        x: Array,
        probe: Array,
        table: Array,
        data: Recording,
        batch: int,
        steps: Sequence[float],
        threads: int,
    ) -> Array: ...

def scan(
    precision: Array, shape: Sequence[int], centered: bool, gap: tuple[float, float] | None
) -> Scan: ...

class Grid: ...

def far_grid(
    precision: Array,
    signal_shape: Sequence[int],
    pattern_shape: Sequence[int],
    centered: bool,
    fftw: bool,
) -> Grid: ...
def near_grid(
    precision: Array, shape: Sequence[int], pattern_shape: Sequence[int], binning: int, sine: float
) -> Grid: ...

class NearField(Operator):
    def forward(self, x: Array, z: Array, threads: int) -> None: ...
    def backward(self, x: Array, z: Array, threads: int) -> None: ...
    def gradient(
        self,
        rule: Any,
        x: Array,
        out: Array | None,
        table: Array,
        response: Any,
        background: float,
        slopes: bool,
        waves: Array | None,
        threads: int,
        flaws: Array | None = None,
        of_flaws: Array | None = None,
        warps: Array | None = None,
    ) -> tuple[Any, ...]: ...
    def amplitudes(
        self,
        x: Array,
        table: Array,
        response: Any,
        background: float,
        threads: int,
        flaws: Array | None = None,
        warps: Array | None = None,
    ) -> Array: ...

def near_field(
    grid: Grid, table: Array, masks: Array | None, shown: Array | None, threads: int
) -> NearField: ...

class ImageChart:
    def compose(self, step: Array, weights: Array, x: Array) -> None: ...
    def decompose(
        self, step: Array, gradient: Array, of_step: Array, of_weights: Array
    ) -> float: ...

def image_chart(
    base: Array,
    scales: Array,
    down: Array,
    across: Array,
    anchor: Array | None,
    pull: float,
    threads: int,
) -> ImageChart: ...
def curvature(x: Array, weight: float, gradient: Array, threads: int) -> float: ...
def variation(x: Array, knee: float, weight: float, gradient: Array, threads: int) -> float: ...

class Reflections:
    def layout(self) -> str: ...
    def run(self, iterates: Array, supports: Array, legs: Array, threads: int) -> Array: ...

def reflections(least: Array, most: Array, allowed: Array, fftw: bool = False) -> Reflections: ...

# The mixture prior. Only ``rows`` of the arrays are read and written.

def block_mixture(
    noisy: Array,
    noise: Array,
    rows: Sequence[int],
    plane: Sequence[int],
    mixtures: Array,
    items: Sequence[int],
    variances: Sequence[float],
    shifts: Sequence[int],
    beam: Array | None,
    threads: int,
) -> Array: ...
def power_above_noise(seen: Array, scatter: Array) -> Array: ...
def polar_amplitudes(
    noisy: Array, noise: Array, out: Array, rows: Sequence[int], threads: int
) -> None: ...
def polar_noise(
    noisy: Array,
    noise: Array,
    of_amplitudes: Array,
    dark: Array,
    out: Array,
    rows: Sequence[int],
    threads: int,
) -> Array: ...
