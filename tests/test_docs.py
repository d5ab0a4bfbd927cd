"""The code and the commands of the README, the manual and ``--help`` run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import skimage.data
import tifffile
from PIL import Image

import benches
import scans
import unsquare as us
from problems import problem, save_hdf5
from unsquare import cli, photos
from unsquare.experiments import figures

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for pattern in ("*.md", "docs/*.md", "examples/*.md")
    for path in sorted(ROOT.glob(pattern))
}
HELP = {f"{name} --help": module.__doc__ for name, module in cli._COMMANDS.items()}
# A command after a prompt, with its output; a figure's, in the text; or one on a line of its own.
COMMAND = re.compile(
    r"^\$ (unsquare .*)\n((?:(?![$`]).*\n)*)|`(unsquare figure [a-z][^`]*)`"
    rf"|^ *(unsquare (?:{'|'.join(cli._COMMANDS)})\b.*)",
    re.MULTILINE,
)
# An expression, and the numbers that it gives.
STATED_VALUE = re.compile(r"^(us\..*)  # ([\d., ]+)$", re.MULTILINE)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Small files of the names that the pages use for a reader's own."""
    place = tmp_path_factory.mktemp("samples")
    x, masks, y = problem(count=2, n_masks=4, centered=True)
    for name in ("photo.jpg", "holiday.jpg"):
        Image.fromarray(skimage.data.astronaut()[::16, ::13]).save(place / name)
    np.save(place / "fields.npy", x)
    np.save(place / "masks.npy", masks)
    save_hdf5(place / "data.h5", intensities=y, masks=masks, centered=True)
    save_hdf5(place / "scan.nxs", **{"entry/data/data": y})
    tifffile.imwrite(place / "dark.tif", np.full(x.shape[1:], 100, np.uint16))
    frames = np.round(y + 100).astype(np.uint16).reshape(-1, *x.shape[1:])
    levels = (np.round(np.angle(masks) * 128 / np.pi) % 256).astype(np.uint8)
    for folder, pictures in (("frames", frames), ("slm", levels)):
        (place / folder).mkdir()
        for number, picture in enumerate(pictures):
            tifffile.imwrite(place / folder / f"{number}.tif", picture)
    matrix = np.random.default_rng(0).standard_normal((96, 12, 2)) @ [1, 1j]
    scipy.io.savemat(place / "y.mat", {"A": matrix, "Y": np.abs(matrix @ x[:, 0, :12].T)})
    fields = {"y": y.transpose(2, 3, 1, 0), "masks": np.moveaxis(masks, 0, -1)}
    scipy.io.savemat(place / "lab.mat", {"data": fields})
    sample, masks = benches.sample((48, 48)), np.exp(1j * benches.shown((48, 48)))
    planes = np.abs(benches.fields(sample, [1e-3, 2e-3, 4e-3])) ** 2
    tifffile.imwrite(place / "planes.tif", planes, photometric="minisblack")
    y = np.abs(benches.fields(sample, 2e-3, masks)) ** 2
    np.savez(place / "bench.npz", intensities=y, masks=masks)
    particle = np.tril(benches.photo("camera", (18, 18)) + 0.3, 4)
    tifffile.imwrite(place / "pattern.tif", np.abs(np.fft.fft2(particle, (64, 64))) ** 2)
    tifffile.imwrite(place / "beamstop.tif", np.eye(64, dtype=np.uint8) * (np.arange(64) == 0))
    return place


def python_blocks(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if python_blocks(text)])
def test_the_code_on_a_page_runs_and_gives_what_it_says(page, samples, in_scratch):
    shutil.copytree(samples, ".", dirs_exist_ok=True)
    names = {}
    for block in python_blocks(PAGES[page]):
        exec(block, names)
        for expression, stated in STATED_VALUE.findall(block):
            values = np.atleast_1d(eval(expression, names))
            for value, text in zip(values, stated.split(", "), strict=True):
                assert f"{value:.{len(text.partition('.')[2])}f}" == text


@pytest.mark.parametrize(
    "page", [name for name, text in (PAGES | HELP).items() if COMMAND.search(text)]
)
def test_the_commands_on_a_page_run(page, samples, tmp_path, monkeypatch, capsys):
    # These two take long, and test_demo and test_experiments run them in full.
    monkeypatch.setattr(cli.demo, "sample_photo", lambda *_: photos.sample_photo(24, 32))
    monkeypatch.setattr(figures, "FIGURES", dict.fromkeys(figures.FIGURES, lambda studio: None))
    for number, (prompted, output, *others) in enumerate(COMMAND.findall((PAGES | HELP)[page])):
        line = prompted or "".join(others)
        if (
            page in HELP or number == 0
        ):  # A page's commands follow each other; those of help do not.
            monkeypatch.chdir(shutil.copytree(samples, tmp_path / str(number)))
        # There is no such cluster here; test_dask starts one.
        words = shlex.split(re.sub(r"--scheduler \S+", "", line), comments=True)[1:]
        if words[0] == "simulate":
            Path("data.h5").unlink(missing_ok=True)
        capsys.readouterr()
        assert cli.main(words) == 0, line
        if output:
            assert capsys.readouterr().out == output


def test_each_instruments_three_lines_run_on_a_readers_own_arrays():
    rng, x = np.random.default_rng(0), benches.sample((128, 128))
    masks, phases = np.exp(1j * benches.shown((64, 64), 4, 1)), benches.shown(x.shape)
    positions, frames, _, _ = scans.scan()
    particle, matrix = (
        np.tril(x[:18, :18].real + 0.3, 4),
        rng.normal(size=(5000, 1024, 2)) @ [1, 1j],
    )

    def centred(fields):
        return np.fft.fftshift(np.abs(fields) ** 2, (-2, -1))

    own = [
        {"masks": masks, "patterns": centred(np.fft.fft2(masks * x[:64, :64]))},
        {"holograms": np.abs(benches.fields(x, [2e-3, 3e-3, 5e-3, 8e-3])) ** 2},
        {"phases": phases, "patterns": np.abs(benches.fields(x, 6e-3, np.exp(1j * phases))) ** 2},
        {"positions": positions, "frames": np.fft.fftshift(frames, (1, 2))},
        {"pattern": centred(np.fft.fft2(particle, (64, 64))), "beamstop": np.zeros((64, 64), bool)},
        {"matrix": matrix.astype("c8"), "speckle": np.abs(matrix @ x[::4, ::4].ravel()) ** 2},
    ]
    blocks = re.findall(r"```py\n(.*?)```", PAGES["docs/instruments.md"], re.DOTALL)
    for block, names in zip(blocks, own, strict=True):
        exec(block, names := names | {"us": us, "np": np})
        assert names["result"].converged, block


@pytest.mark.parametrize("name", cli._COMMANDS)
def test_every_option_is_in_the_manual(name, capsys):
    with pytest.raises(SystemExit):
        cli.main([name, "--help"])
    options = set(re.findall(r"--[a-z0-9-]+", capsys.readouterr().out)) - {"--help", "--output"}
    page = PAGES["docs/figures.md" if name == "figure" else "docs/command.md"]
    assert options <= set(re.findall(r"--[a-z0-9-]+", page))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]


def test_the_pages_name_this_version():
    assert re.findall(r"^## (\d.*)", PAGES["CHANGELOG.md"], re.MULTILINE)[0] == us.__version__
    assert set(re.findall(r"unsquare-([\d.]+\d)", PAGES["docs/install.md"])) == {us.__version__}
