"""Whether the few settings that the other groups try for a peer include its best."""

from collections.abc import Iterator

from ..peers.tuning import tune
from ..results import Figure, Row
from ..run import Run
from ..signals import label
from .image import HEADLINES, problem


def rows(run: Run) -> Iterator[Row]:
    for name, signal, shape, _ in HEADLINES:
        x = signal(run.shape(*shape))
        masks, y = problem(x)
        for who, peer in run.peers.items():
            usual, best = (tune(peer.recipes(masks, y, wide=wide), x) for wide in (False, True))
            times = run.race({"usual": usual, "best": best})
            figure = Figure("usual over best", times["usual"] / times["best"], at_most=1.15)
            note = f"usual: {usual}; best: {best}"
            yield Row(f"{label(x.shape)}, {name}, {who}", times["best"], [figure], note)
