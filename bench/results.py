"""What a benchmark finds, and its storage as one JSON file for each group."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

OURS = "unsquare"
PEERS = ("NumPy", "SciPy", "solvephase", "deepinv")
ONE_THREAD = "one thread"
FFT_LIMIT, MEMORY_LIMIT = "FFT limit", "memory limit"


@dataclass(frozen=True)
class Figure:
    """A number, and its target if it has one. A peer that fails has an infinite ratio."""

    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def gap(self) -> float | None:
        """The factor by which it must improve: up to one, the target is met."""
        if self.at_most is not None:
            return _over(self.value, self.at_most)
        if self.at_least is not None:
            return _over(self.at_least, self.value)
        return None

    @property
    def missed(self) -> bool:
        return self.gap is not None and self.gap > 1


def _over(top: float, bottom: float) -> float:
    if bottom > 0 and not math.isnan(top):
        return top / bottom
    return 1 if top == bottom else math.inf


@dataclass(frozen=True)
class Row:
    case: str
    seconds: float | None
    figures: list[Figure] = field(default_factory=list)
    note: str = ""


@dataclass(frozen=True)
class Group:
    name: str
    setting: str
    seconds: float
    rows: list[Row]


def timed(
    case: str,
    times: dict[str, float],
    *figures: Figure,
    at_least: dict[str, float | None] | None = None,
    note: str = "",
) -> Row:
    """Our time, and each rival's over it. Unless more is asked, no peer may be faster."""
    targets = dict.fromkeys(PEERS, 1.0) | (at_least or {})
    ratios = [
        Figure(name, times[name] / times[OURS], at_least=targets.get(name))
        for name in (*PEERS, ONE_THREAD)
        if name in times
    ]
    return Row(case, times[OURS], [*ratios, *figures], note)


def save(group: Group, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{group.name}.json").write_text(json.dumps(asdict(group), indent=1, default=float))


def load(folder: Path, names: Iterable[str]) -> list[Group]:
    """Those of the named groups that are stored."""
    groups = []
    for path in filter(Path.exists, (folder / f"{name}.json" for name in names)):
        stored = json.loads(path.read_text())
        rows = [
            Row(**row | {"figures": [Figure(**figure) for figure in row["figures"]]})
            for row in stored["rows"]
        ]
        groups.append(Group(**stored | {"rows": rows}))
    return groups
