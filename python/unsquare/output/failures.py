"""Which items failed, for the terminal and for the formats that hold only x."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from unsquare._arrays import Array
from unsquare.files.stored import listed
from unsquare.output.results import Fields
from unsquare.output.safety import atomically


def failures_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.failed.csv")


def write_failures(output: Path, chunks: Iterable[Fields], score: str) -> None:
    """List each item that did not converge, with its field ``score`` and its message."""
    with (
        atomically(failures_path(output), like=output) as scratch,
        scratch.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        table, first = csv.writer(file), 0
        table.writerow(["item", score, "message"])
        for chunk in chunks:
            failed = np.flatnonzero(~chunk["converged"])
            table.writerows((first + i, chunk[score][i], chunk["message"][i]) for i in failed)
            first += len(chunk["converged"])


def in_ranges(chosen: Array) -> str:
    """The flat indices that are true, as in "1, 3, 5-9"."""
    edges = np.flatnonzero(np.diff(chosen.ravel(), prepend=False, append=False)).reshape(-1, 2)
    return listed([f"{a}" if b == a + 1 else f"{a}-{b - 1}" for a, b in edges.tolist()])
