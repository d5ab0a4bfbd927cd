"""The order of a folder's files, and whether they are all there."""

import tracemalloc
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from problems import save_hdf5
from unsquare.files import FileError, open_array, read_array
from unsquare.files.numbering import in_order

pytestmark = pytest.mark.usefixtures("in_scratch")


def write(names, folder="run"):
    Path(folder).mkdir(parents=True)
    for number, name in enumerate(names):
        tifffile.imwrite(f"{folder}/{name}.tif", np.full((2, 2), number, np.uint16))


def order(source):
    return read_array(source)[:, 0, 0].tolist()


def grid(pattern, outer, inner=range(3)):
    return [pattern.format(a, b) for a in outer for b in inner]


RUNS = [
    grid("t{}s_m{}", [0.0, 0.25, 0.5, 0.75, 1.0]),
    grid("t{}s_m{}", [0, "0,25", "0,5", "0,75", 1]),
    grid("{}V_{}", ["0p05", "0p1", "0p15", "0p2"]),
    grid("z{}_m{}", range(-5, 0)),
    grid("z{}_{}", range(-2, 3)),
    grid("z{:+}_{}", [-0.2, -0.1, 0.0, 0.1]),
    grid("defocus_{}_{}", range(-12, -8)),
    grid("{}_{}", range(-4, 0)),
    grid("run-{}_frame-{}", range(1, 4), range(1, 12)),
    grid("scan{}.{}", [1, 2], range(1, 12)),
    grid("scan{}.{}", [1, 2, 3], range(1, 5)),
    grid("2027-01-02_cam1_{}-{:03}", range(9, 12)),
    [f"cam1_frame-{i}" for i in range(1, 12)],
    grid("img-{:04}_ch{}", range(1, 4)),
    [f"img.t{i}" for i in range(1, 12)],
    [f"scan (a)-{i}" for i in range(1, 12)],
    [f"run_-{i:03}" for i in range(12)],
    [f"s1p{i}" for i in range(1, 13)],
    [f"z-{i}" for i in range(12)],
    [f"dose{1e-4 * i:.1e}" for i in range(8, 13)],
    [f"img{i:04}_{i**1.5:.3f}s" for i in range(12)],
    [f"img{i}_mask{i % 4}" for i in range(10)],
    [f"angle{i / 3:.2f}" for i in range(12)],
]


@pytest.mark.parametrize("names", RUNS, ids=lambda names: names[0])
def test_files_come_in_the_order_of_their_numbers_and_a_missing_one_shows(names):
    write(names)
    assert order("run") == order("run/*.tif") == list(range(len(names)))
    Path(f"run/{names[3]}.tif").unlink()
    with pytest.raises(FileError, match="has no frame"):
        read_array("run")
    assert order("run/*") == [i for i in range(len(names)) if i != 3]


@given(
    st.lists(st.integers(-9999, 9999), min_size=2, max_size=9, unique=True),
    st.sampled_from([1, 8, 1000]),
    st.sampled_from(["{}", "z_{}um", "cam2 ({})", "run7/at={}"]),
)
def test_any_numbers_are_sorted_by_value(numbers, divisor, pattern):
    names = [pattern.format(f"{number / divisor:.10g}") + ".tif" for number in numbers]
    assert in_order(names, complete=False) == np.argsort(numbers).tolist()


@pytest.mark.parametrize(
    "names", [["t0.25_b", "t0.5_a", "t0.75_c"], ["z-2_left", "z-1_left", "z1_right"]]
)
def test_a_number_is_read_alike_whatever_words_follow_it(names):
    write(names)
    assert order("run/*") == [0, 1, 2]


def test_a_whole_missing_item_shows():
    write(grid("item{}_m{}", [0, 1, 3]))
    with pytest.raises(FileError, match="between 1 and 3"):
        read_array("run")


@pytest.mark.parametrize("pattern", ["z-{}", "tilt-{}_m{}", "step-{}.5"])
def test_a_dash_that_may_be_a_minus_sign_is_refused(pattern):
    write(set(grid(pattern, [1, 2, 3])))
    with pytest.raises(FileError, match="may be a minus sign"):
        read_array("run")


def test_a_first_file_without_a_number_comes_first():
    write(["stack.ome", "stack_1.ome", "stack_2.ome", "stack_10.ome"])
    assert order("run/*.tif") == [0, 1, 2, 3]


def test_brackets_stand_for_themselves_where_they_can():
    write([f"f[a]_{i}" for i in range(4)], "day[1]/scan [2]")
    for end in ("", "/*.tif", "/f[a]_*.tif"):
        assert order(f"day[1]/scan [2]{end}") == [0, 1, 2, 3]
    assert order("day[1]/scan [2]/*_[12].tif") == [1, 2]


def test_pictures_are_the_frames_of_a_folder_that_also_holds_results():
    write(["1", "2"])
    save_hdf5("run/result.h5", x=np.ones((2, 2)))
    np.save("run/masks.npy", np.ones((2, 2)))
    assert order("run") == order("run/*") == [0, 1]


def test_a_glob_takes_only_its_own_files_of_an_ome_set():
    files = [(t, c, f"scan_Ch{c}_{t}.ome.tif") for t in range(4) for c in range(2)]
    planes = "".join(
        f'<TiffData FirstT="{t}" FirstC="{c}" PlaneCount="1">'
        f'<UUID FileName="{name}">urn:uuid:{t}{c}</UUID></TiffData>'
        for t, c, name in files
    )
    for t, c, name in files:
        description = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{t}{c}"><Image><Pixels SizeX="3" SizeY="3" '
            f'DimensionOrder="XYCZT" SizeC="2" SizeZ="1" SizeT="4">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(name, np.full((3, 3), 10 * c + t), description=description, metadata=None)
    assert read_array("*.ome.tif")[..., 0, 0].tolist() == [[[t, 10 + t] for t in range(4)]]
    assert order("scan_Ch1_*.ome.tif") == [10, 11, 12, 13]
    Path("scan_Ch0_2.ome.tif").unlink()
    assert order("scan_Ch1_*.ome.tif") == [10, 11, 12, 13]
    with pytest.raises(FileError, match="no frame numbered 0, 2"):
        read_array(".")


def test_little_but_its_name_is_kept_of_each_file():
    write(range(1000))
    read_array("run/1.tif")
    tracemalloc.start()
    with ExitStack() as resources:
        stored = open_array("run", resources)
        peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2500 * stored.shape[0]


@pytest.mark.parametrize("by_file", [False, True])
def test_a_file_of_many_pages_is_opened_once_for_all_its_chunks(by_file, monkeypatch):
    frames = np.arange(96, dtype=np.uint16).reshape(2, 12, 2, 2)
    Path("run").mkdir()
    for number, pages in enumerate(frames):
        tifffile.imwrite(f"run/{number}.tif", pages, compression="zlib")
    files, whole, init = [], (slice(None),) * 2, tifffile.TiffFile.__init__
    with ExitStack() as resources:
        stored = open_array("run", resources)
        monkeypatch.setattr(
            tifffile.TiffFile, "__init__", lambda self, path: files.append(self) or init(self, path)
        )
        if by_file:
            chunks = [stored.read((slice(2), slice(i, i + 1), *whole)) for i in range(12)]
        else:
            chunks = [stored.pages.read((slice(i, i + 5), *whole)) for i in range(0, 24, 5)]
        found = np.concatenate(chunks, axis=int(by_file))
        np.testing.assert_array_equal(found.reshape(frames.shape), frames)
        assert [file.filehandle.closed for file in files] == [True, True]
        stored.pages.read((slice(1), *whole))
    assert [file.filehandle.closed for file in files] == [True] * 3
