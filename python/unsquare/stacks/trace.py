"""A few of one item's iterates, kept so that a plot need not solve it again."""

from unsquare._resources import installed_memory
from unsquare.data.batch import Iterate

_FEWEST, _MOST = 4, 40
_SHARE = 16  # Of the memory.


class Trace:
    """A callback for that row of a batch. It keeps evenly spaced iterates, and the latest."""

    def __init__(self, row: int = 0) -> None:
        self.row, self._seen, self._step = row, 0, 1
        self.iterates: list[Iterate] = []

    def __call__(self, iterate: Iterate) -> None:
        if iterate.item != (self.row,):
            return
        if (self._seen - 1) % self._step:
            self.iterates.pop()  # It was kept only for being the latest.
        most = min(max(installed_memory() // (_SHARE * iterate.x.nbytes), _FEWEST), _MOST)
        if len(self.iterates) >= most:
            del self.iterates[1::2]
            self._step *= 2
        self.iterates.append(iterate)
        self._seen += 1
