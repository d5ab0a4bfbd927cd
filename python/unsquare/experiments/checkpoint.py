"""A file of finished work, from which a long simulation resumes."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from unsquare.output.safety import atomically


class Checkpoint:
    """Named ``results`` of a simulation with these settings. Without a path nothing is stored."""

    def __init__(self, path: str | PathLike[str] | None, settings: dict[str, Any]) -> None:
        self._path = None if path is None else Path(path)
        self._settings = settings
        self.results: dict[str, Any] = {}
        if self._path is None:
            return
        if not self._path.exists():
            self._save()  # So that a path that cannot be written fails before the work.
            return
        try:
            stored = json.loads(self._path.read_text())
            found, self.results = dict(stored["settings"]), dict(stored["results"])
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{path} exists and is not a checkpoint") from None
        for name, value in settings.items():
            if found.get(name) != value:
                raise ValueError(
                    f"{path} was made with {name} = {found.get(name)}, not {value}: "
                    "delete it or choose another file"
                )

    def add(self, key: str, result: Any) -> None:
        self.results[key] = result
        self._save()

    def _save(self) -> None:
        if self._path is not None:
            with atomically(self._path) as scratch:
                scratch.write_text(
                    json.dumps({"settings": self._settings, "results": self.results})
                )
