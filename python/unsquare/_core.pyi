"""Arrays are C-contiguous, with one row for each item, in the operator's precision."""

from collections.abc import Callable, Sequence

from unsquare._arrays import Array

INSTRUCTION_SET: str
INSTRUCTION_SETS: list[str]

class Rule: ...

def weights_rule(packed: Array) -> Rule: ...

class Operator:
    def pack(self, values: Array, padding: float, threads: int) -> Array: ...
    def unpack(self, packed: Array, threads: int) -> Array: ...
    def run_pass(self, rule: Rule, x: Array, out: Array, scale: float, threads: int) -> Array: ...

class Diffraction(Operator):
    def forward(self, x: Array, out: Array, threads: int) -> None: ...
    def backward(self, z: Array, out: Array, threads: int) -> None: ...
    def masks(self) -> Array: ...

def diffraction(
    masks: Array, pattern_shape: Sequence[int], centered: bool, threads: int
) -> Diffraction: ...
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

def top_eigenvectors(
    operator: Operator,
    rule: Rule,
    vectors: Array,
    scale: float,
    shifts: Sequence[float] | None,
    tol: float,
    max_passes: int,
    threads: int,
    monitor: Callable[[int, list[int]], None] | None,
) -> list[Eigenpair]: ...
def round_trips(length: int, single: bool, fftw: bool) -> Callable[[int], None]: ...
