"""One scan, from files to a file."""

import math
import shlex
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import skimage.data
import tifffile
from PIL import Image

import unsquare as us
from problems import command, load_hdf5, refusal, save_hdf5
from scan_files import (
    DETECTOR,
    DISTANCE,
    PITCH,
    PIXEL,
    PROBE,
    SOURCE,
    WAVELENGTH,
    mismatch,
    save_cxi,
    scan,
)
from unsquare.cli import main
from unsquare.files.units import as_energy, as_length

X, POSITIONS, Y = scan()
# A flat image is 0.36 away, and photon noise about 0.01.
CLOSE = 0.06
TRANSLATION = "entry_1/sample_1/geometry_1/translation"


@pytest.fixture(autouse=True)
def _with_inputs(in_scratch):
    np.save("y.npy", Y)
    np.save("probe.npy", PROBE)
    np.save("positions.npy", POSITIONS)


def result_of(line, status=0):
    assert main(shlex.split(f"reconstruct {line} -o out.h5 --force")) == status
    return load_hdf5("out.h5")


def as_read(line):
    """With nothing refined, a result holds the instrument as it was read."""
    result = result_of(f"{line} --refine none --max-passes 2", 3)
    return result | {"places": result["positions"] - result["origin"]}


def test_a_cxi_file_needs_no_other_argument(capsys):
    dark, mask = np.random.default_rng(0).integers(200, 400, Y.shape[1:]), np.zeros((32, 32), "u4")
    y = Y + dark
    y[:, 3, 4], mask[3, 4], mask[10:22] = 10**6, 0x4, 0x1000  # Hot, and above the background.
    save_cxi("s.cxi", POSITIONS, y, **{f"{DETECTOR}/mask": mask, f"{DETECTOR}/data_dark": dark})
    result = result_of("s.cxi --plot")
    assert mismatch(result["x"], X) < CLOSE
    np.testing.assert_allclose(result["pixel"], [PIXEL, PIXEL])
    said = capsys.readouterr().out
    assert all(words in said for words in ("100 nm", "guessed", "as centred", "64 of 65536"))
    assert np.asarray(Image.open("out-plot.png")).std() > 10


def test_the_stored_instrument_explains_the_frames_and_serves_the_next_sample():
    np.save("off.npy", POSITIONS + np.random.default_rng(0).uniform(-0.7, 0.7, POSITIONS.shape))
    result = result_of("y.npy --positions off.npy --probe probe.npy --refine probe,positions")
    assert result["probe"].shape == (result["modes"], 32, 32)
    assert not {"exposure", "background", "pixel"} & result.keys()
    assert np.std(result["positions"] - POSITIONS, axis=0).max() < 0.1
    canvas = {"origin": result["origin"], "shape": result["x"].shape}
    A = us.Ptychography(result["probe"], result["positions"], centered=True, **canvas)
    misfit = np.linalg.norm(np.sqrt(us.measure(A, result["x"])) - np.sqrt(Y)) / math.sqrt(Y.sum())
    assert misfit == pytest.approx(result["residual"], rel=0.02)
    Path("out.h5").rename("first.h5")
    again = as_read("y.npy --positions first.h5 --probe first.h5")
    np.testing.assert_array_equal(again["probe"], result["probe"])
    np.testing.assert_array_equal(again["positions"], result["positions"])


def test_a_focus_gives_the_near_field_by_fresnels_scaling(capsys):
    focus = 4e-3
    pixel, distance = PITCH * focus / (focus + DISTANCE), focus * DISTANCE / (focus + DISTANCE)
    squares = np.add.outer(*[np.fft.fftfreq(32, pixel) ** 2] * 2)
    transfer = np.exp(-1j * np.pi * WAVELENGTH * distance * squares)
    x, positions, y = scan(propagate=lambda waves: np.fft.ifft2(np.fft.fft2(waves) * transfer))
    save_cxi("s.cxi", positions, y, pixel, **{f"{SOURCE}/probe": PROBE})
    result = result_of("s.cxi --focus 4mm")
    assert mismatch(result["x"], x) < CLOSE
    np.testing.assert_allclose([*result["pixel"], result["distance"]], [pixel, pixel, distance])
    save_cxi("shuffled.cxi", np.random.default_rng(0).permutation(POSITIONS), Y)
    result_of("shuffled.cxi --probe probe.npy", 3)
    assert "--focus" in capsys.readouterr().out
    lengths = {"wavelength": WAVELENGTH, "pixel": pixel, "distance": distance}
    np.savez("s.npz", intensities=y, positions=positions, **lengths)
    assert as_read("s.npz")["distance"] == distance
    parallel = as_read("s.cxi --focus inf --detector-pixel 0.2um")
    assert (parallel["distance"], parallel["pixel"][0]) == pytest.approx((DISTANCE, 2e-7))


ROWS, COLUMNS = POSITIONS.T * PIXEL
JOULES = 6.62607015e-34 * 299792458 / WAVELENGTH
TURNED = PITCH * np.array([[1, 0, 0], [0, -1, 0]])


@pytest.mark.parametrize(
    "changes",
    [
        {f"{SOURCE}/wavelength": None, f"{SOURCE}/energy": JOULES},
        {f"{SOURCE}/wavelength": 0, f"{SOURCE}/energy": [JOULES / 1.602176634e-19] * 64},
        {f"{DETECTOR}/distance": None, f"{DETECTOR}/corner_position": [1e-3, 1e-3, DISTANCE]},
        {TRANSLATION: None, "entry_1/data_1/translation": [COLUMNS, ROWS, 0 * ROWS]},
        {"entry_1/data_1/data": None, f"{DETECTOR}/data": Y},
        {"entry_1/data_1/data": Y.reshape(8, 8, 32, 32)},
        {f"{DETECTOR}/basis_vectors": [[0, -1, 0], [-1, 0, 0]]},
        *(
            {
                f"{DETECTOR}/basis_vectors": basis,
                f"{DETECTOR}/x_pixel_size": None,
                TRANSLATION: np.c_[-ROWS, COLUMNS, ROWS],
            }
            for basis in (TURNED, TURNED.T, [TURNED] * 64)
        ),
    ],
)
def test_the_ways_in_which_cxi_files_give_one_geometry(changes):
    save_cxi("s.cxi", POSITIONS, Y, **{f"{SOURCE}/probe": PROBE}, **changes)
    result = as_read("s.cxi")
    np.testing.assert_allclose(result["places"], POSITIONS, atol=1e-6)
    np.testing.assert_array_equal(result["probe"][0], PROBE)


def test_units_in_a_file_count_and_options_override_it():
    save_cxi("s.cxi", POSITIONS * 1e6, Y, **{f"{DETECTOR}/distance": 1e3 * DISTANCE})
    with h5py.File("s.cxi", "r+") as file:
        file[TRANSLATION].attrs["units"] = "µm"
        file[f"{DETECTOR}/distance"].attrs["units"] = np.bytes_("mm")
    np.testing.assert_allclose(as_read("s.cxi --probe probe.npy")["places"], POSITIONS, atol=1e-6)
    result = as_read("s.cxi --probe probe.npy --distance 80cm")
    np.testing.assert_allclose(result["places"], 2 * POSITIONS, atol=1e-6)


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("", "{r}.0,{c}.0", ""),
        ("y,x\n", "{r},{c}", ""),
        ("x,y\n", "{c},{r}", ""),
        ("# x y\n", "{c} {r}", ""),
        ("Scan of Monday\nindex;posX;posY;z\n", "{i};{c};{r};0.5", ""),
        ("smx,smy\n", "{c},{r}", ""),
        ("Xcoord,Ycoord\n", "{c},{r}", ""),
        (",column,row\n", "{i},{c},{r}", ""),
        ('"x","y"\n', '"{i}",{c},{r}', ""),
        ("file,row,col,x_px,y_px\n", "f{i}.tif,0,{i},{c},{r}", ""),
        ("x (µm) y (µm) z (µm)\n", "{c}e-1 {r}e-1 3", "--pixel 100nm"),
        ("samx,samy\nmm,nm\n", "{c}e-4,{r}e2", "--pixel 1e-7"),
        (
            "X [m]\tY [m]\n",
            "{c}e-7\t{r}e-7",
            "--wavelength 1.5A --distance 1.6 --detector-pixel 75um",
        ),
        ("x,y\n", "{c}e-7,{r}e-7", "--energy 8.26561323keV --distance 1.6m --detector-pixel 75um"),
        ("x,y\n", "{c}e-1,{r}e-1", "--position-unit microns --pixel 0.1um"),
        ("", "-{c} {r}", "--swap-axes --flip columns"),
    ],
)
def test_tables_of_positions(header, row, options):
    lines = (row.format(i=i, r=r, c=c) for i, (r, c) in enumerate(POSITIONS, 1))
    Path("p.csv").write_text(header + "\n".join(lines), "utf-8")
    result = as_read(f"y.npy --positions p.csv --probe probe.npy {options}")
    np.testing.assert_allclose(result["places"], POSITIONS, atol=1e-6)


def test_formats_and_centrings_give_one_image():
    valid = np.ones(Y.shape[1:], bool)
    valid[0, 5] = False
    y = np.where(valid, np.fft.ifftshift(Y, (1, 2)), 10**6)
    np.savez("s.npz", intensities=y, positions=POSITIONS, probe=PROBE, valid=valid)
    arrays = {"intensities": np.sqrt(Y).transpose(1, 2, 0), "positions": POSITIONS.T}
    scipy.io.savemat("s.mat", arrays | {"probe": np.dstack([PROBE, 0 * PROBE])})
    Path("frames").mkdir()
    for number, frame in enumerate(Y):
        tifffile.imwrite(f"frames/{number}.tif", frame)
    for line in ("s.npz", "s.mat --amplitudes", "frames --positions positions.npy --probe s.npz"):
        assert mismatch(result_of(line)["x"], X) < CLOSE


@pytest.mark.parametrize("given", ["", "--flip rows", "--swap-axes"])
def test_the_options_that_a_wrong_orientation_names_put_it_right(given, capsys):
    np.save("p.npy", POSITIONS[:, ::-1] * [1, -1])
    result_of(f"y.npy --positions p.npy --probe probe.npy {given}", 3)
    assert "Run again with --swap-axes --flip rows" in capsys.readouterr().out
    result = as_read("y.npy --positions p.npy --probe probe.npy --swap-axes --flip rows")
    np.testing.assert_array_equal(result["places"], POSITIONS)


def test_operators_of_ones_own():
    A = us.Ptychography(PROBE, POSITIONS, centered=True)
    assert us.reconstruct_files(Y, "a.h5", operator=A, pixel="5nm", plot="a.png").converged
    np.testing.assert_array_equal(load_hdf5("a.h5")["x"], us.reconstruct(A, Y).x)
    us.reconstruct_files(Y, "b.npy", operator=A, method="lbfgs", max_passes=5, plot="b.png")
    sines = 0.04 * (np.indices((5, 5)).reshape(2, -1).T - 2)
    B = us.FourierPtychography((16, 16), sines, wavelength=0.5, pixel=1, na=0.1)
    y = us.measure(B, X[: B.signal_shape[0], : B.signal_shape[1]], us.PoissonNoise(1e-4), seed=0)
    us.reconstruct_files(y, "c.h5", operator=B, plot="c.png", refine=())
    result = load_hdf5("c.h5")
    np.testing.assert_array_equal(result["pupil"], B.pupil)
    assert result["residual"] < 0.02
    with pytest.raises(ValueError, match="--focus applies only to positions"):
        us.reconstruct_files(Y, "d.h5", operator=A, focus=1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("y.npy", "--positions"),
        ("y.npy --probe probe.npy", "no positions beside it"),
        ("y.npy --positions p.h5:few", "not a multiple of the 63 positions"),
        ("y.npy --positions p.h5:three", "names x and y"),
        ("y.npy --positions p.h5:gap", "position 5 is not finite"),
        ("y.npy --positions p.h5:still", "only one position"),
        ("y.npy --positions p.h5:series", "positions of 2 scans"),
        ("y.npy --positions p.h5:metres", "--pixel, or --wavelength and --distance"),
        ("y.npy --positions twice.csv", "'x_set', 'x_read'"),
        ("y.npy --positions positions.npy --position-unit mm --pixel 10nm", "pixels apart"),
        ("y.npy --positions positions.npy --position-unit feet", "--position-unit"),
        ("y.npy --positions positions.npy --probe positions.npy", "not a probe of 32 × 32"),
        ("y.npy --positions positions.npy --masks y.npy", "only one of"),
        ("y.npy --positions positions.npy --focus 3mm", "--focus also needs --wavelength"),
        ("y.npy --masks y.npy --focus 3mm", "--focus applies only to a scan"),
        ("probe.npy --positions positions.npy", "must be real"),
        ("s.cxi --focus 3parsecs", "a length such as 3.65mm"),
        ("s.cxi --focus=-3mm", "before the sample"),
        ("s.cxi --focus 3mm --centered", "far-field"),
        ("s.cxi --pixel 0", "positive"),
        ("s.cxi --energy 9keV --wavelength 1A", "not both"),
        ("s.cxi --refine pupil", "'pupil'"),
        ("s.cxi --padded", "only to masks"),
        ("kev.cxi", "eV or in keV"),
    ],
)
def test_mistakes_are_named(line, cause, capsys):
    gap = np.where(np.arange(64)[:, None] == 5, np.nan, POSITIONS)
    tables = {"few": POSITIONS[1:], "three": POSITIONS[:, [0, 1, 1]], "still": 0 * POSITIONS}
    save_hdf5("p.h5", **tables, gap=gap, metres=POSITIONS * PIXEL, series=[POSITIONS] * 2)
    np.savetxt("twice.csv", tables["three"], delimiter=",", header="y,x_set,x_read")
    save_cxi("s.cxi", POSITIONS, Y)
    save_cxi("kev.cxi", POSITIONS, Y, **{f"{SOURCE}/wavelength": None, f"{SOURCE}/energy": 8.3})
    assert cause in refusal(f"reconstruct {line} -o out.h5", capsys)
    assert not list(Path().glob("out.h5*"))


def test_lengths_and_energies_as_people_type_them():
    for text in (
        "3.65mm",
        "3.65 mm",
        "3650um",
        "3650µm",
        "3650 microns",
        ".365CM",
        "3.65e-3",
        3.65e-3,
    ):
        assert as_length(text, "z") == pytest.approx(3.65e-3, rel=1e-12)
    assert as_length("1.5Å", "z") == as_length("1.5 angstrom", "z") == pytest.approx(1.5e-10, abs=0)
    assert as_energy("12.4keV", "E") == as_energy("12400", "E") == 12400
    for text in ("", "mm", "3,65mm", "3keV", "3px", "nan", "1e", math.nan):
        with pytest.raises(ValueError, match="a length such as"):
            as_length(text, "z")


def test_progress_counts_passes(capsys):
    us.reconstruct_files(Y, "out.npy", positions=POSITIONS, probe=PROBE, progress=True)
    assert " passes" in capsys.readouterr().err


def test_a_large_scan_is_held_once(monkeypatch):
    monkeypatch.setattr("unsquare.stacks.items._SLAB", 2**16)
    y = np.tile(Y, (128, 1, 1))
    np.save("last.npy", np.moveaxis(y, 0, -1))
    options = {"positions": np.tile(POSITIONS, (128, 1)), "probe": PROBE, "max_passes": 2}
    us.reconstruct_files(y, "direct.npy", **options)
    tracemalloc.start()
    us.reconstruct_files("last.npy", "out.npy", stack_axis=-1, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * y.nbytes
    np.testing.assert_array_equal(np.load("out.npy"), np.load("direct.npy"))


@pytest.mark.parametrize("name", ["s.h5", "s.npz", "s.cxi"])
def test_a_simulated_scan_comes_back(name):
    photo = skimage.data.camera()[::8, ::8]
    Image.fromarray(photo).save("photo.png")
    assert command(f"simulate photo.png -o {name} --scan --photons 1000") == 0
    grey, counts = (
        photo / photo.max(),
        us.files.read_array(name + ":intensities" * (name != "s.cxi")),
    )
    assert counts.mean() == pytest.approx(1000, rel=0.01)
    np.testing.assert_array_equal(counts, np.round(counts))
    assert mismatch(result_of(name)["x"], (1 + grey) / 2 * np.exp(1j * grey)) < CLOSE


def test_a_simulated_stack_is_a_series_and_mistakes_are_named(capsys):
    np.save("x.npy", [X, X.T])
    assert command("simulate x.npy -o s.h5 --scan --frame 16 --step 4 --centered") == 0
    data = load_hdf5("s.h5")
    assert data["intensities"].shape == (2, 144, 16, 16)
    A = us.Ptychography(data["probe"], data["positions"], centered=True)
    np.testing.assert_array_equal(data["intensities"], us.measure(A, data["truth"]))
    for options, cause in {
        "-o t.cxi --scan": "holds one scan",
        "-o t.cxi": "for a scan",
        "-o t.h5 --scan --frame 60": "too small",
        "-o t.h5 --scan --n-masks 3": "only to masks",
        "-o t.h5 --step 3": "only to --scan",
    }.items():
        assert cause in refusal(f"simulate x.npy {options}", capsys)
