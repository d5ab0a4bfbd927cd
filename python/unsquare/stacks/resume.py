"""Whether an earlier run is the same as this one."""

from pathlib import Path
from typing import Any

from unsquare.files.stored import FileError
from unsquare.output.results import read_result
from unsquare.stacks.behaviour import differ, responses
from unsquare.stacks.fingerprint import describe
from unsquare.stacks.inputs import Inputs
from unsquare.stacks.journal import Journal
from unsquare.stacks.settings import CommonSettings


def describe_run(
    inputs: Inputs,
    settings: CommonSettings,
    centered: bool | None,
    centering: str | None,
    *,
    warm_start: bool,
) -> dict[str, Any]:
    """What decides the result. Threads, chunks and the transform change only its rounding."""
    # An array that differs from item to item is among the inputs alone.
    recorded = settings.recorded()
    chosen = {n: v for n, v in recorded.items() if v is not None or n not in inputs.opened}
    chosen |= vars(inputs.layout)
    chosen |= {"warm_start": warm_start, "centered": centered, "centering": centering}
    if inputs.setup is not None or inputs.optics.share_probe:
        chosen |= vars(inputs.optics)
    del chosen["transform"]
    files = {
        role: describe(stored) | {"source": stored.label} for role, stored in inputs.opened.items()
    }
    if inputs.scan is not None and inputs.scan.positions is not None:
        files["all_positions"] = describe(inputs.scan.positions)
    described = describe(chosen)
    if tried := responses(inputs.A, settings.for_reconstruct(), lambda: inputs.read(range(1))["y"]):
        described["responses"] = tried
    return {"settings": described, "inputs": files | {"operator": describe(inputs.A)}}


def earlier_run(
    journal: Journal, header: dict[str, Any], *, resume: bool, force: bool
) -> tuple[dict[str, Any] | None, bool]:
    """The header of the run to go on with, if there is one, and whether it wrote its output."""
    output = journal.output
    if not resume:
        if not force and journal.checksums():
            raise FileError(
                f"{journal.folder}: holds an interrupted run; "
                "pass --resume to go on with it, or --force to start again"
            )
        return None, False
    journal.drop_scratch()
    earlier, finished = journal.header(), False
    if earlier is None and output.exists() and not force:
        earlier = read_result(output, journal.kind)
        finished = earlier is not None
    if earlier is not None and (changed := _changes(earlier, header)):
        raise FileError(
            f"{output}: cannot resume, since {', '.join(changed)} changed; "
            "start again with --force in its place"
        )
    return earlier, finished


def _changes(earlier: dict[str, Any], now: dict[str, Any]) -> list[str]:
    # Where the centring came from does not matter, nor from which folder a file is named.
    ignored = {"centering", "centered"} if now["settings"]["centered"] is None else {"centering"}
    # An input may come or go, but a setting does so only with a new release.
    names = {
        "inputs": earlier["inputs"].keys() | now["inputs"].keys(),
        "settings": (earlier["settings"].keys() & now["settings"].keys()) - ignored,
    }
    names["settings"].discard("responses")
    before, after = (run["settings"].get("responses", {}) for run in (earlier, now))
    changed = [
        f"the setting {n}" for n in before.keys() & after.keys() if differ(before[n], after[n])
    ]
    for kind, noun in (("inputs", "input"), ("settings", "setting")):
        for name in sorted(names[kind]):
            before, after = (_comparable(run[kind].get(name)) for run in (earlier, now))
            changed += [f"the {noun} {name}"] * (before != after)
    return list(dict.fromkeys(changed))


def _comparable(value: Any) -> Any:
    if not isinstance(value, dict) or "source" not in value:
        return value
    return value | {"source": Path(value["source"]).name}


def stamp(path: Path) -> list[int] | None:
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else None
