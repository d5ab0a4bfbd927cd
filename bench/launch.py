"""Fresh Python processes."""

import os
import subprocess
import sys
from pathlib import Path

# The child reads its own peak: getrusage would count what its parent held at the fork.
_COMMAND = """
import sys
from pathlib import Path
from unsquare.cli import main
status = main(sys.argv[1:])
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
sys.exit(status)
"""


def python(*words: str | Path) -> str:
    """What Python prints for these arguments. Bytecode is cached, as in an installed package."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    line = [sys.executable, *words]
    done = subprocess.run(line, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr or done.stdout}")
    return done.stdout


def command(*words: str | Path) -> float:
    """Runs ``unsquare``, and returns its peak resident memory in MB."""
    return int(python("-c", _COMMAND, *words).split()[-1]) * 1024 / 1e6
