"""Times unsquare beside its peers, then writes a table and a plot of all the stored groups."""

import argparse
import os
import time
import warnings
from importlib import import_module
from pathlib import Path

from .groups import GROUPS, STUDIES


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "groups",
        nargs="*",
        help=f"by default {', '.join(GROUPS)}; on request {', '.join(STUDIES)}",
    )
    parser.add_argument("--report", action="store_true", help="measure nothing")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to test the benchmarks")
    parser.add_argument(
        "--no-peers", action="store_true", help="omit the peers but NumPy and SciPy"
    )
    parser.add_argument("--store", type=Path, help="for each group's JSON (default: build/bench)")
    parser.add_argument("--output", type=Path, help="for the table and plot (default: the store)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.groups if name not in GROUPS | STUDIES]:
        parser.error(f"no group is named {unknown[0]}; choose among {', '.join(GROUPS | STUDIES)}")
    arguments.store = arguments.store or Path(
        "build", "bench-quick" if arguments.quick else "bench"
    )
    return arguments


def level_the_field() -> None:
    """Settings that libraries read as they load."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    # Where these are set they force slow BLAS kernels on NumPy.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    os.environ["KMP_BLOCKTIME"] = "10"  # Or torch's threads spin for 200 ms after each turn.
    os.environ["TQDM_DISABLE"] = "1"  # pty-chi has no setting for its progress bar.


def main() -> None:
    arguments = parse()
    level_the_field()

    import unsquare as us

    from . import machine, report, results
    from .run import Run

    if not arguments.report:
        warnings.simplefilter("ignore", us.ConvergenceWarning)
        run = Run(quick=arguments.quick, with_peers=not arguments.no_peers)
        for name in arguments.groups or GROUPS:
            setting = machine.describe(run.scan_peers if name == "scans" else run.peers)
            setting += "; tiny sizes only" if run.quick else ""
            start, rows = time.perf_counter(), []
            for row in import_module(f"bench.groups.{name}").rows(run):
                print(f"{name}: {report.line(row)}", flush=True)
                rows.append(row)
            seconds = time.perf_counter() - start
            results.save(results.Group(name, setting, seconds, rows), arguments.store)

    groups = results.load(arguments.store, [*GROUPS, *STUDIES])
    if not groups:
        raise SystemExit(f"{arguments.store} holds no results")
    for page in report.write(groups, arguments.output or arguments.store):
        print(f"Wrote {page}")
    print(report.ranking([group for group in groups if group.name in GROUPS]))


if __name__ == "__main__":
    main()
