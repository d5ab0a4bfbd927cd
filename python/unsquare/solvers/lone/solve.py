"""A lone pattern, from the user's units to the solver's and back."""

from typing import Any

from unsquare.solvers.call import Call


def is_lone(call: Call) -> bool:
    return False


def solve_lone(call: Call) -> dict[str, Any]:
    raise NotImplementedError
