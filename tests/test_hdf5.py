"""HDF5 as detectors write it: virtual datasets, runs over several files, and unfinished ones."""

import os
import resource
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unsquare as us
from problems import command, load_hdf5, problem, save_hdf5, save_matlab73, worst_error
from unsquare.files import FileError, datasets, open_array, read_array
from unsquare.stacks.journal import Journal

STACK = np.arange(1, 241, dtype=np.uint16).reshape(8, 6, 5)
ALL, UNLIMITED = np.s_[...], h5py.h5s.UNLIMITED

pytestmark = pytest.mark.usefixtures("in_scratch")


def virtual(name, *mappings, shape=STACK.shape, dtype=STACK.dtype):
    """Each mapping is a place, a file, the shape of its dataset, and the part of that."""
    layout = h5py.VirtualLayout(shape, dtype)
    for place, file, declared, part in mappings:
        source = h5py.VirtualSource(file, "data", declared)
        layout[place] = source if part is ALL else source[part]
    with h5py.File(name, "w") as file:
        file.create_virtual_dataset("data", layout)


def whole(source):
    return ALL, source, STACK.shape, ALL


@pytest.mark.parametrize("kind", ["virtual", "eiger"])
def test_more_sources_than_the_process_may_open(kind):
    frames = np.arange(1, 1201).reshape(300, 1, 2, 2)
    with h5py.File("eiger.h5", "w") as master:
        for number, frame in enumerate(frames):
            save_hdf5(f"{number}.h5", data=frame)
            master[f"entry/data/data_{number + 1:06}"] = h5py.ExternalLink(f"{number}.h5", "data")
    mappings = [(np.s_[i : i + 1], f"{i}.h5", (1, 2, 2), ALL) for i in range(300)]
    virtual("virtual.h5", *mappings, shape=(300, 2, 2), dtype=int)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, limits[1]))  # noqa: PTH208
    try:
        found = read_array(f"{kind}.h5")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(found, frames[:, 0])


def interleaved():
    save_hdf5("a.h5", data=STACK[::2])
    save_hdf5("b.h5", data=STACK[1::2])
    return [(np.s_[i::2], name, (4, 6, 5), ALL) for i, name in enumerate(["a.h5", "b.h5"])]


def modules():
    save_hdf5("a.h5", data=np.pad(STACK[:, :2], 1))
    save_hdf5("b.h5", data=STACK[:, 2:].reshape(2, 4, 20))
    inner = np.s_[1:-1, 1:-1, 1:-1]
    return [(np.s_[:, :2], "a.h5", (10, 4, 7), inner), (np.s_[:, 2:], "b.h5", (2, 4, 20), ALL)]


def scattered():
    rows = [[0, 1, 5], [2, 3, 4, 6, 7]]
    save_hdf5("a.h5", data=STACK)
    return [(chosen, "a.h5", STACK.shape, chosen) for chosen in rows]


def nested():
    virtual("inner.h5", *interleaved())
    return [(i, "inner.h5", STACK.shape, i) for i in range(8)]


def reshaped():
    save_hdf5("a.h5", data=STACK.reshape(5, 1, 4, 12))
    return [(ALL, "a.h5", (5, 1, 4, 12), ALL)]


def overlapping():
    save_hdf5("a.h5", data=STACK)
    save_hdf5("b.h5", data=0 * STACK)
    parts = ("a.h5", np.s_[:2]), ("b.h5", np.s_[2:]), ("a.h5", np.s_[1:])
    return [(part, name, STACK.shape, part) for name, part in parts]


@pytest.mark.parametrize("make", [interleaved, modules, scattered, nested, reshaped, overlapping])
def test_any_part_of_a_virtual_dataset_is_what_the_library_reads(make):
    virtual("v.h5", *make())
    np.testing.assert_array_equal(load_hdf5("v.h5")["data"], STACK)
    spans = (st.lists(st.integers(0, n), min_size=2, max_size=2, unique=True) for n in STACK.shape)

    @given(st.tuples(*spans))
    def check(ends):
        index = tuple(slice(*sorted(pair)) for pair in ends)
        np.testing.assert_array_equal(stored.read(index), STACK[index], strict=True)

    with ExitStack() as resources:
        stored = open_array("v.h5", resources)
        check()


def test_a_raster_of_frames_reads_only_those_that_are_wanted(monkeypatch):
    save_hdf5("a.h5", data=STACK)
    virtual("v.h5", whole("a.h5"), shape=(2, 4, 6, 5))
    read, sizes = h5py.Dataset.__getitem__, []

    def counting(dataset, index):
        sizes.append((values := read(dataset, index)).size)
        return values

    monkeypatch.setattr(h5py.Dataset, "__getitem__", counting)
    with ExitStack() as resources:
        found = open_array("v.h5", resources).read(np.s_[1:2, 1:3, :, :])
    np.testing.assert_array_equal(found[0], STACK[5:7])
    assert sum(sizes) == found.size


def test_a_source_of_many_mappings_is_opened_once_to_check_and_once_to_read(monkeypatch):
    save_hdf5("a.h5", data=STACK)
    virtual("v.h5", *((i, "a.h5", STACK.shape, 7 - i) for i in range(8)))
    opened, open_file = [], datasets.open_file
    monkeypatch.setattr(datasets, "open_file", lambda *a: opened.append(a) or open_file(*a))
    np.testing.assert_array_equal(read_array("v.h5"), STACK[::-1])
    assert len(opened) == 2


def test_single_numbers_may_be_virtual():
    save_hdf5("a.h5", data=np.uint16(7))
    virtual("v.h5", (0, "a.h5", (), ALL), (1, "a.h5", (), ALL), shape=(2,))
    assert read_array("v.h5").tolist() == [7, 7]


def test_a_source_may_grow_once_it_is_open():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", data=STACK, maxshape=(None, 6, 5))
    virtual("v.h5", whole("a.h5"))
    with ExitStack() as resources:
        stored = open_array("v.h5", resources)
        with h5py.File("a.h5", "r+") as file:
            file["data"].resize(9, 0)
        np.testing.assert_array_equal(stored.read(), STACK)


def endless(name, there, count, block):
    space = h5py.h5s.create_simple((0, 6, 5), (UNLIMITED, 6, 5))
    space.select_hyperslab((0, 0, 0), (count, 1, 1), (2, 1, 1), (block, 6, 5))
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_virtual(space, name, b"data", there or space)
    with h5py.File("v.h5", "w", libver="latest") as file:
        h5py.h5d.create(file.id, b"data", h5py.h5t.NATIVE_UINT16, space, dcpl=plist)


def test_sources_that_are_numbered_or_still_growing():
    for number, part in enumerate(np.split(STACK, 4)):
        save_hdf5(f"50%_{number}.h5", data=part)
    save_hdf5("50%_0_notes.h5", data=STACK)
    endless(b"50%%_%b.h5", h5py.h5s.create_simple((2, 6, 5)), UNLIMITED, 2)
    np.testing.assert_array_equal(read_array("v.h5"), STACK)
    for lost in (1, 2):
        Path(f"50%_{lost}.h5").unlink()
        with pytest.raises(FileError, match=r"50%_1\.h5 is missing"):
            read_array("v.h5")
    with h5py.File("long.h5", "w") as file:
        file.create_dataset("data", data=STACK, maxshape=(None, 6, 5))
    endless(b"long.h5", None, UNLIMITED, 2)
    np.testing.assert_array_equal(read_array("v.h5"), STACK)


def begun(frames, values=STACK):
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("data", values.shape, values.dtype, chunks=values[:1].shape)
        dataset[:frames] = values[:frames]


def truncated_raw():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", data=STACK, external=[("raw.bin", 0, STACK.nbytes)])
    np.testing.assert_array_equal(read_array("a.h5"), STACK)
    os.truncate("raw.bin", STACK.nbytes - 1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: None, "missing"),
        (lambda: begun(0), "only 0 were written"),
        (lambda: begun(7), "never written"),
        (lambda: save_hdf5("a.h5", data=STACK[:4]), "holds 120 of the 240"),
        (lambda: save_hdf5("a.h5", other=STACK), "data"),
        (lambda: Path("a.h5").write_bytes(b"no HDF5"), "signature"),
        (lambda: virtual("a.h5", whole("v.h5")), "lead back"),
        (truncated_raw, r"raw\.bin is truncated"),
    ],
)
def test_a_source_that_lacks_its_values_is_refused(make, cause):
    make()
    virtual("v.h5", whole("a.h5"))
    with ExitStack() as resources, pytest.raises(FileError, match=rf"a\.h5.*{cause}"):
        open_array("v.h5", resources, "intensities")


def test_a_source_is_needed_only_where_it_is_mapped_and_still_when_it_is_read():
    begun(5)
    virtual("v.h5", (ALL, "a.h5", STACK.shape, np.s_[:5]), shape=(5, 6, 5))
    with ExitStack() as resources:
        stored = open_array("v.h5", resources)
        np.testing.assert_array_equal(stored.read(), STACK[:5])
        Path("a.h5").unlink()
        with pytest.raises(FileError, match=r"a\.h5"):
            stored.read()


def test_frames_that_were_never_written_are_gaps_in_patterns_and_refused_elsewhere():
    x, masks, y = problem()
    begun(11, np.rint(y).astype(np.uint32).reshape(18, 21, 25))
    summary = us.reconstruct_files("a.h5", "x.npy", masks=masks, centered=False)
    assert summary.converged.tolist() == [True, True, False]
    assert worst_error(np.load("x.npy")[:2], x[:2]) < 0.01
    with pytest.raises(FileError, match="never written"):
        read_array("a.h5")
    begun(1, STACK[0])
    np.testing.assert_array_equal(read_array("a.h5"), STACK[0] * (np.arange(6) < 1)[:, None])


@pytest.mark.parametrize(
    ("source", "mark", "seen_as", "gap"),
    [
        ("u2", 2**16 - 1, "u4", 2**32 - 1),
        ("u4", 2**32 - 1, "i8", 2**63 - 1),
        ("u2", 2**16 - 1, "f4", np.nan),
        ("i4", -1, "u4", 2**32 - 1),
        ("i2", -2, "i4", -2),
    ],
)
def test_a_gap_stays_a_gap_in_another_type(source, mark, seen_as, gap):
    values, expected = STACK.astype(source), STACK.astype(seen_as)
    values[:, 2], expected[:, 2] = mark, gap
    save_hdf5("a.h5", data=values)
    virtual("v.h5", whole("a.h5"), dtype=seen_as)
    np.testing.assert_array_equal(read_array("v.h5"), expected, strict=True)


def test_what_lies_between_modules_is_a_gap():
    virtual("v.h5", modules()[0], dtype="f4")
    expected = np.where((np.arange(6) < 2)[:, None], STACK, np.nan)
    np.testing.assert_array_equal(read_array("v.h5"), expected)


@pytest.mark.parametrize("role", ["valid", "support", "masks"])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_only_a_detectors_frames_have_gaps(role, dtype):
    save_hdf5("a.h5", data=np.full((2, 3), 255, np.uint8))
    virtual("v.h5", (np.s_[1:3], "a.h5", (2, 3), ALL), shape=(4, 3), dtype=dtype)
    virtual("outer.h5", (ALL, "v.h5", (4, 3), ALL), shape=(4, 3), dtype=dtype)
    for name in ("v.h5", "outer.h5"):
        with ExitStack() as resources:
            assert open_array(name, resources, role).read()[:, 0].tolist() == [0, 255, 255, 0]


def test_sources_are_sought_where_the_library_seeks_them(monkeypatch):
    for folder in ("raw", "work"):
        Path(folder).mkdir()
    save_hdf5("raw/a.h5", data=STACK)
    virtual("raw/v.h5", whole("a.h5"))
    Path("work/link.h5").symlink_to("../raw/v.h5")
    virtual("raw/moved.h5", whole("/no/such/folder/a.h5"))
    virtual("work/apart.h5", whole("a.h5"))
    for name in ("work/link.h5", "raw/moved.h5", "work/apart.h5"):
        if "apart" in name:
            monkeypatch.setenv("HDF5_VDS_PREFIX", f"/nowhere:{Path('raw').resolve()}")
        np.testing.assert_array_equal(load_hdf5(name)["data"], STACK)
        np.testing.assert_array_equal(read_array(name), STACK)


def eiger(frames, cuts, **more):
    with h5py.File("scan_master.h5", "w") as master:
        master.update({"entry/instrument/detector/count_time": 0.1} | more)
        for number, part in enumerate(np.split(frames, cuts), 1):
            save_hdf5(name := f"scan_data_{number:06}.h5", **{"entry/data/data": part})
            master[f"entry/data/data_{number:06}"] = h5py.ExternalLink(name, "entry/data/data")


@pytest.mark.parametrize("cuts", [[4], [3, 6]])
def test_a_master_file_and_a_glob_are_one_run(cuts):
    eiger(STACK, cuts)
    for source in ("master.h5", "master.h5:entry/data", "data_*.h5", "data_*.h5:/entry/data/data"):
        np.testing.assert_array_equal(read_array(f"scan_{source}"), STACK, strict=True)
    np.testing.assert_array_equal(
        read_array("scan_master.h5:entry/data/data_000001"), STACK[: cuts[0]]
    )
    with pytest.raises(FileError, match="repeats the frames"):
        read_array("scan_*.h5")
    Path("scan_data_000002.h5").unlink()
    with pytest.raises(FileError, match=r"scan_data_000002\.h5 is missing"):
        read_array("scan_master.h5")


def test_the_command_takes_an_eiger_run_with_its_mask(capsys):
    x, masks, y = problem()
    bad = (np.random.default_rng(0).random((21, 25)) < 0.05) * np.uint32(16)
    frames = np.where(bad, 10**6, np.rint(y)).astype(np.uint32).reshape(18, 21, 25)
    eiger(frames, [8, 16], **{"entry/instrument/detector/detectorSpecific/pixel_mask": bad})
    np.save("masks.npy", masks)
    np.save("mask.npy", bad)
    line = "reconstruct scan_master.h5 --masks masks.npy --no-centered -o x.npy --force"
    assert command(f"{line} --bad-pixels scan_master.h5") == 0
    assert worst_error(np.load("x.npy"), x) < 0.01
    assert command(f"{line} --valid mask.npy") == 3
    assert "--bad-pixels" in capsys.readouterr().out


WRITER = """
import sys, h5py, numpy as np
y = np.load("y.npy")
file = h5py.File("a.h5", "w", libver="latest")
data = file.create_dataset("data", data=y, maxshape=(None, *y.shape[1:]))
file.swmr_mode = True
print(flush=True)
for _ in sys.stdin:
    data.resize(len(data) + 1, 0)
    data[-1] = y[0]
    data.flush()
    print(flush=True)
"""


def test_a_file_that_a_writer_holds_or_has_left(monkeypatch):
    x, masks, y = problem()
    np.save("y.npy", y)
    virtual("v.h5", (ALL, "a.h5", y.shape, np.s_[:3]), shape=y.shape, dtype=y.dtype)
    with h5py.File("link.h5", "w") as file:
        file["data"] = h5py.ExternalLink("a.h5", "data")
    pipes, save = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, Journal.save

    def save_and_append(*arguments):
        save(*arguments)
        os.write(writer.stdin.fileno(), b"\n")
        writer.stdout.readline()

    with subprocess.Popen([sys.executable, "-c", WRITER], **pipes) as writer:
        writer.stdout.readline()
        monkeypatch.setattr(Journal, "save", save_and_append)
        us.reconstruct_files("a.h5", "x.npy", masks=masks, centered=False, chunk_size=1)
        writer.kill()
    assert worst_error(np.load("x.npy"), x) < 1e-3
    for name in ("a.h5", "v.h5", "link.h5"):
        np.testing.assert_array_equal(read_array(name)[:3], y)
    os.truncate("a.h5", Path("a.h5").stat().st_size - 100)
    with pytest.raises(FileError, match=r"a\.h5"):
        read_array("a.h5")


def test_odd_neighbours_are_in_nobodys_way():
    with h5py.File("a.h5", "w") as file:
        file["entry/frames"] = STACK
        narrow, three = h5py.h5t.STD_I32LE.copy(), h5py.h5s.create_simple((3,))
        narrow.set_precision(24)
        narrow.set_size(3)
        h5py.h5d.create(file.id, b"counter", narrow, three)
        h5py.h5d.create(file.id, b"time", h5py.h5t.UNIX_D32LE.copy(), three)
        file[b"title in \xb5m"], file["nothing"] = "text", h5py.Empty("f")
        file["a"], file["b"], file["c"] = map(h5py.SoftLink, ["/b", "/a", "/gone"])
        file["type"] = np.dtype("u2")
    for name in ("a.h5", "a.h5:entry/frames"):
        np.testing.assert_array_equal(read_array(name), STACK)


def test_no_neighbour_stands_in_for_frames_behind_a_link():
    save_hdf5("frames.h5", data=STACK)
    save_hdf5("a.h5", **{"entry/data": h5py.ExternalLink("frames.h5", "/"), "dark": 0 * STACK})
    np.testing.assert_array_equal(read_array("a.h5"), STACK)
    save_hdf5("a.h5", **{"entry/data/data": h5py.SoftLink("/gone"), "dark": 0 * STACK})
    with pytest.raises(FileError, match="link to /gone is broken"):
        read_array("a.h5")


def test_every_other_part_of_a_run_is_not_a_run():
    save_hdf5("a.h5", **{f"entry/data/data_{number:06}": STACK for number in (1, 3)})
    with pytest.raises(FileError, match="between data_000001 and data_000003"):
        read_array("a.h5")


def test_matlab_files_that_are_not_read_say_what_they_are():
    save_matlab73("a.mat", **{f"A/{part}": np.ones(3) for part in ("data", "ir", "jc")})
    with h5py.File("a.mat", "r+") as file:
        file["A"].attrs["MATLAB_sparse"] = np.uint64(3)
    Path("b.mat").write_text("# Created by Octave 8.4.0\n" + 20 * "# name: y\n")
    for source, cause in {"a.mat": "sparse", "a.mat:A": "sparse", "b.mat": "Octave"}.items():
        with pytest.raises(FileError, match=cause):
            read_array(source)


@pytest.mark.parametrize("linked", [False, True])
def test_the_cache_holds_every_chunk_that_a_frame_lies_in(linked, monkeypatch):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("frames", data=STACK, chunks=(4, 2, 2), compression="gzip")
    save_hdf5("b.h5", data=h5py.ExternalLink("a.h5", "frames"))
    caches, values = [], datasets._values

    def noted(dataset, index):
        caches.append(dataset.id.get_access_plist().get_chunk_cache()[1])
        return values(dataset, index)

    monkeypatch.setattr(datasets, "_CACHE", 100)
    monkeypatch.setattr(datasets, "_values", noted)
    np.testing.assert_array_equal(read_array("b.h5" if linked else "a.h5"), STACK)
    assert caches == [9 * 16 * STACK.itemsize]
