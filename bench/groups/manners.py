"""A solve beside a busy process, and one that is interrupted."""

import contextlib
import signal
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import unsquare as us

from ..results import Figure, Row
from ..run import Run
from ..signals import diffraction, label, photo
from ..timing import once


def rows(run: Run) -> Iterator[Row]:
    for shape in run.few([(256, 256), (820, 1280)]):
        A = diffraction(run.shape(*shape))
        solve = partial(us.spectral, A, us.measure(A, photo(A.signal_shape)))
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                times = run.race({"two": solve, "one": partial(solve, threads=1)})
            finally:
                busy.kill()
        name = f"`spectral`, {label(A.signal_shape)}"
        figure = Figure("two threads over one", times["two"] / times["one"], at_most=1.3)
        yield Row(f"{name}, beside a busy process", times["two"], [figure])

    delay = 0.3
    endless = partial(solve, method="power", shift=1e4, tol=0, max_passes=10**6)

    def interrupted() -> None:
        signal.setitimer(signal.ITIMER_REAL, delay)
        with contextlib.suppress(KeyboardInterrupt):
            endless()

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    seconds = once(interrupted) - delay
    yield Row(f"{name}, Ctrl-C", None, [Figure("seconds to stop", seconds, at_most=1)])
