"""Dataclasses of arrays that have a row for each item."""

from typing import Self

from unsquare._arrays import Array


class Rows:
    """A field that is None stays so."""

    def take(self, rows: Array) -> Self:
        return type(self)(
            *(None if value is None else value[rows] for value in vars(self).values())
        )

    def put(self, rows: Array, other: Self) -> None:
        for name, values in vars(other).items():
            getattr(self, name)[rows] = values
