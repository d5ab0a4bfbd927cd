"""Arrays in files: a reader for each format."""

from unsquare.files.opening import Source, open_array, read_array
from unsquare.files.stored import FileError, Stored

__all__ = ["FileError", "Source", "Stored", "open_array", "read_array"]
