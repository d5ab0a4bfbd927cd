"""The ``unsquare`` command. Each subcommand is a module with ``add_arguments`` and ``run``."""

import argparse
import io
import sys
from collections.abc import Sequence

from unsquare import __version__
from unsquare.cli import benchmark, demo, figure, reconstruct, simulate, spectral, thresholds
from unsquare.files.stored import one_line

_COMMANDS = {
    "demo": demo,
    "simulate": simulate,
    "reconstruct": reconstruct,
    "spectral": spectral,
    "thresholds": thresholds,
    "figure": figure,
    "benchmark": benchmark,
}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal has a δ.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(
        prog="unsquare", description="Phase retrieval: from the intensities |Ax|² back to x."
    )
    parser.add_argument("--version", action="version", version=f"unsquare {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        text = module.__doc__ or ""
        module.add_arguments(
            commands.add_parser(
                name,
                help=text.partition("\n")[0],
                description=text,
                formatter_class=argparse.RawDescriptionHelpFormatter,
            )
        )
    try:
        arguments = parser.parse_args(argv)
        return int(_COMMANDS[arguments.command].run(arguments))
    except (ValueError, OSError, MemoryError, ImportError) as error:
        print(f"unsquare: error: {one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
