"""What every solver does around its own work: options, progress, and a batch's results."""

import inspect
import itertools
import math
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, DType, Shape, numeric, require_finite, rescaled
from unsquare._options import as_flag, as_integer, as_number, require_function
from unsquare._resources import require_memory
from unsquare.backends.cpu import squared_norms
from unsquare.data.reasons import Reason
from unsquare.data.result import field_type
from unsquare.errors import ConvergenceWarning


@dataclass(frozen=True)
class Iterate:
    """What a solver's ``callback`` is given after each pass over each item."""

    x: Array
    """The current estimate, scaled as a result is. It is the callback's to keep."""
    passes: int
    item: tuple[int, ...]
    """The item's index in the batch; empty without one."""


Callback = Callable[[Iterate], object]
Report = Callable[[Array, Array, Callable[[int], Array]], None]
"""The type of `Batch.report`."""


def as_limits(tol: float | None, max_passes: int | None) -> tuple[float | None, int | None]:
    if tol is not None and not 0 <= (tol := as_number(tol, "tol")) < np.inf:
        raise ValueError(f"expected a finite tol of zero or more, but got {tol}")
    return tol, None if max_passes is None else as_integer(max_passes, "max_passes")


def fix_phase(x: Array, norms: Array | None = None) -> None:
    """Turn each row, in place, so that its sum is real and not negative; scale it to its norm."""
    phase = np.sign(x.sum(axis=1)).conj()
    factor = np.where(phase == 0, 1, phase)
    if norms is not None:
        sizes = np.sqrt(squared_norms(x))
        factor = factor * (norms / np.where(sizes > 0, sizes, 1))
    x *= factor.astype(x.dtype)[:, np.newaxis]


def unit_rows(x0: Array, dtype: DType) -> Array:
    norms = np.sqrt(squared_norms(x0))
    if not norms.all():
        raise ValueError("expected an x0 that is not all zero")
    return np.asarray(x0 / norms[:, np.newaxis], dtype)


def _caller_level() -> int:
    """The stack level of whoever called the solver, through any wrapper of the library's."""
    modules = (
        frame.f_globals.get("__name__", "")
        for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    inside = ("unsquare.solvers.", "unsquare.data.", "unsquare.stacks.lazy", "unsquare._resources")
    return len(list(itertools.takewhile(lambda name: name.startswith(inside), modules)))


class Batch:
    """One call of a solver on a batch."""

    def __init__(
        self,
        batch: Shape,
        signal_shape: Shape,
        dtype: DType,
        defaults: Mapping[str, Any],
        callback: Callback | None,
    ) -> None:
        """``defaults`` names the result's fields beside x, with their values for a failed item."""
        self._batch = batch
        self._signal_shape = signal_shape
        count, size = math.prod(batch), math.prod(signal_shape)
        require_memory(count * (size * dtype.itemsize + 8 * len(defaults)), "the result")
        self.x = np.zeros((count, size), dtype)
        self.fields = {
            name: np.full((count, *np.shape(value)), value, field_type(value))
            for name, value in defaults.items()
        }
        require_function(callback, "callback")
        self._callback = callback
        self._bar: Any = None

    def starts(self, x0: ArrayLike) -> Callable[[Array], Array]:
        """Check a start, shared or for each item; return a function from items to unit rows."""
        given = numeric(x0, "x0")
        require_finite(given, "x0")
        if given.shape not in (self._signal_shape, self._batch + self._signal_shape):
            raise ValueError(
                f"expected x0 of shape {self._batch + self._signal_shape}, but got {given.shape}"
            )
        rows = np.broadcast_to(given.reshape(-1, self.x.shape[1]), self.x.shape)
        if self.x.dtype.kind != "c":
            rows = rows.real
        return lambda items: unit_rows(rescaled(rows[items])[0].astype(self.x.dtype), self.x.dtype)

    @contextmanager
    def showing(self, progress: bool | str, name: str) -> Iterator[None]:
        """Show a bar of items for a batch, or a count of passes for one item."""
        if not (progress if isinstance(progress, str) else as_flag(progress, "progress")):
            yield
            return
        from tqdm.auto import tqdm

        total, unit = (len(self.x), "item") if self._batch else (None, " passes")
        with tqdm(
            desc=progress if isinstance(progress, str) else name, total=total, unit=unit
        ) as bar:
            self._bar = bar
            yield
            bar.update(total - bar.n if total else 0)

    @property
    def watched(self) -> bool:
        return self._callback is not None or self._bar is not None

    def report(self, items: Array, passes: ArrayLike, estimate: Callable[[int], Array]) -> None:
        """Tell the bar and the callback of an iteration; the i-th item is at estimate(i)."""
        counts = np.broadcast_to(passes, len(items))
        if self._bar is not None and self._batch:
            self._bar.set_postfix_str(f"pass {counts.max()}", refresh=False)
            self._bar.update(0)
        elif self._bar is not None:
            self._bar.update(max(0, counts[0] - self._bar.n))
        if self._callback is not None:
            for i, item in enumerate(items):
                index = tuple(int(axis) for axis in np.unravel_index(item, self._batch))
                self._callback(
                    Iterate(estimate(i).reshape(self._signal_shape), int(counts[i]), index)
                )

    def record(self, items: Array, x: Array, **fields: ArrayLike) -> None:
        if len(items) == len(self.x):
            self.x = x
        else:
            self.x[items] = x
        for name, values in fields.items():
            self.fields[name][items] = values
        if self._bar is not None and self._batch:
            self._bar.update(len(items))

    def finish(self, unusable: Mapping[int, str]) -> dict[str, Any]:
        """The result's fields, shaped as the batch is. Warns if any item did not converge."""
        messages = self.fields["message"]
        for item, reason in unusable.items():
            messages[item] = f"Not solved: {reason}."
        power, dtype = squared_norms(self.x), self.x.dtype
        extreme = self.fields["converged"] & ~((power > 1e-50) & (power < 1e50))
        for item in np.flatnonzero(extreme).tolist():
            if not np.finfo(dtype).tiny < np.abs(self.x[item]).max() < np.inf:
                self.fields["converged"][item] = False
                if "error_estimate" in self.fields:
                    self.fields["error_estimate"][item] = 1
                    self.fields["contrast_error"][item] = np.inf
                    self.fields["reason"][item] = Reason.OUT_OF_RANGE.value
                messages[item] = f"Not recovered: {dtype} cannot hold x in these units. Rescale y."
        failed = np.flatnonzero(~self.fields["converged"])
        if len(failed) > 0:
            count = f"{len(failed)} of {len(self.x)} items did not converge. The first: "
            text = (count if self._batch else "") + messages[failed[0]]
            warnings.warn(text, ConvergenceWarning, stacklevel=_caller_level())
        shaped = {
            name: values.reshape(self._batch + values.shape[1:])
            if self._batch or values.ndim > 1
            else values.item()
            for name, values in self.fields.items()
        }
        return {"x": self.x.reshape(self._batch + self._signal_shape), **shaped}
