"""Clocks that compare rivals fairly on a machine that has other work."""

import statistics
import time
from collections.abc import Callable, Mapping

Call = Callable[[], object]

ROUNDS, PATIENCE = 5, 4.0


def once(call: Call) -> float:
    """The seconds that one call takes."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def race(calls: Mapping[str, Call], patience: float = PATIENCE) -> dict[str, float]:
    """The median time of each call. They take turns, so a busy spell slows them all alike.

    There are `ROUNDS` rounds, or fewer once ``patience`` seconds have passed.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    start = time.perf_counter()
    for _ in range(ROUNDS):
        for name, call in calls.items():
            _wait_for_idle_threads()
            times[name].append(_turn(call))
        if time.perf_counter() - start > patience:
            break
    return {name: statistics.median(values) for name, values in times.items()}


def _turn(call: Call) -> float:
    """The first call finds the caches full of a rival's data, so all but slow ones are repeated."""
    times, start = [once(call)], time.perf_counter()
    while times[0] < 0.3 and (len(times) < 3 or time.perf_counter() - start < 0.02):
        times.append(once(call))
    return statistics.median(times)


def _wait_for_idle_threads() -> None:
    """A library's threads spin after its turn, and would take a core from the next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return
