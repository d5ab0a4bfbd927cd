"""Whether a run may write its output and its plot."""

from pathlib import Path

from unsquare.files.folders import frames_in
from unsquare.files.opening import FileName
from unsquare.files.stored import FileError
from unsquare.output.failures import failures_path
from unsquare.output.figures import check_figure
from unsquare.output.safety import check_output
from unsquare.stacks.inputs import Inputs


def check_targets(inputs: Inputs, output: Path, plot: FileName | None, *, replace: bool) -> None:
    sources = [path for stored in inputs.opened.values() for path in stored.paths]
    check_output(output, sources, replace=replace)
    check_output(failures_path(output), sources, replace=True)
    folders = [
        Path(stored.label) for stored in inputs.opened.values() if Path(stored.label).is_dir()
    ]
    for target in (output, *([] if plot is None else [Path(plot)])):
        beside = [folder for folder in folders if target.parent.resolve() == folder.resolve()]
        if any(target in frames_in(folder, target) for folder in beside):
            raise FileError(
                f"{target}: would be read as one of that folder's frames; write it elsewhere"
            )
    if plot is not None:
        check_figure(Path(plot), sources, replace=replace)
        if Path(plot).resolve() == output.resolve():
            raise FileError(f"{output}: cannot be both the output and the plot")
