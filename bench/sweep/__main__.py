"""Runs chosen kinds over a range of seeds, lists the failures and sums up."""

import argparse

from ..report import line
from . import summary
from .kinds import KINDS, Family
from .running import trials
from .scoring import Trial


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    choices = [*Family, *KINDS]
    parser.add_argument("kinds", nargs="*", help=f"all by default; or of {', '.join(choices)}")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 5), metavar=("FIRST", "STOP"))
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--all", action="store_true", help="list the sound trials too")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.kinds if name not in choices]:
        parser.error(f"no kind is named {unknown[0]}; choose among {', '.join(choices)}")
    if not range(*arguments.seeds) or arguments.seeds[0] < 0:
        parser.error("the seeds need 0 ≤ FIRST < STOP")
    return arguments


def describe(trial: Trial) -> str:
    score = trial.score
    ambiguity = f" [ambiguous: {trial.ambiguity}]" if trial.ambiguity else ""
    return (
        f"{trial.failure or 'sound':12} {trial.kind} {trial.seed}: true {score.error:.3g}, "
        f"estimate {score.estimate:.3g}, {score.passes} passes; {score.message}{ambiguity}"
    )


def main() -> None:
    arguments = parse()
    wanted = set(arguments.kinds or KINDS)
    kinds = [name for name, kind in KINDS.items() if wanted & {name, kind.family}]
    done = []
    for trial in trials(kinds, range(*arguments.seeds), arguments.processes):
        done.append(trial)
        if trial.failure or arguments.all:
            print(describe(trial), flush=True)
    print("", *map(line, summary.rows(done)), sep="\n")


if __name__ == "__main__":
    main()
