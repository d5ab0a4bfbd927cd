"""What a subcommand prints after a run on files."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from unsquare._arrays import Array
from unsquare.output.failures import failures_path, in_ranges

if TYPE_CHECKING:
    from unsquare.stacks.run import Outcome
    from unsquare.stacks.stream import Summary


def report_items(outcome: "Outcome | Summary", success: str = "items converged") -> None:
    """Print how the patterns were read, how many items had that ``success``, and one's message."""
    if outcome.centering == "decided":
        reading = "centred (--centered)" if outcome.centered else "not centred (--no-centered)"
        print(f"Read the patterns as {reading}, since {outcome.why_centered}.")
    count, converged = outcome.converged.size, np.count_nonzero(outcome.converged)
    if outcome.resumed:
        print(f"Resumed with {outcome.resumed} of {count} items already solved.")
    rate = (count - outcome.resumed) / outcome.seconds
    pace = f", {rate:,.1f} items/s" if rate >= 1 else ""
    print(f"{converged} of {count} {success}; {outcome.seconds:.1f} s{pace}.")
    if count > 1 and converged < count:
        print(f"Not converged: {in_ranges(~outcome.converged)}")
    print(f"Item {np.argmin(outcome.converged)}: {outcome.message}")


def report_files(output: Path, scores: Array, plot: Path | None, *, kept: bool) -> None:
    """Print what was saved. A plot was ``kept`` if it was there before and was not replaced."""
    print(f"Saved {output}")
    if (failures := failures_path(output)).exists():
        print(f"Listed the items that failed in {failures}")
    if kept:
        print(f"Kept {plot} as it was")
    elif plot is not None:
        drawn = np.isfinite(scores).any()
        print(f"Saved {plot}" if drawn else "No item was usable, so there is no plot")


def exit_status(outcome: "Outcome | Summary") -> int:
    return 0 if outcome.converged.all() else 3
