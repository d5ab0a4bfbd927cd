import zipfile
from contextlib import ExitStack
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence

from problems import READERS, needs_samples, save_hdf5, save_matlab73
from unsquare.files import FileError, npy, open_array, read_array
from unsquare.stacks.items import Items, framings

STACK = np.random.default_rng(0).integers(60_000, size=(12, 9, 7), dtype=np.uint16)


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compressed(path, array, **filters):
    with h5py.File(path, "w") as file:
        file.create_dataset("entry/instrument/detector/data", data=array, **filters)
        file["entry/data/data"] = h5py.SoftLink("/entry/instrument/detector/data")
        file["entry/title"] = "text is not an array"


def page_by_page(path, array):
    for page in array:
        tifffile.imwrite(path, page, append=True)


def with_pillow(path, array, **options):
    first, *others = map(Image.fromarray, array)
    first.save(path, save_all=True, append_images=others, **options)


def numbered(folder, array, suffix):
    Path(folder).mkdir()
    for number, page in enumerate(array):
        Image.fromarray(page).save(f"{folder}/frame{number}{suffix}")
    Path(folder, "notes.txt").write_text("not a pattern")


WRITERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, a: np.save(path, np.asfortranarray(a)),
    "big-endian.npy": lambda path, a: np.save(path, a.astype(">u2")),
    "a.npz": np.savez,
    "small.npz": lambda path, a: np.savez_compressed(path, np.asfortranarray(a)),
    "big-endian.H5": lambda path, a: save_hdf5(path, a=a.astype(">u2")),
    "gzip.cxi": lambda path, a: compressed(path, a, compression="gzip", shuffle=True),
    "bitshuffle.nxs": lambda path, a: compressed(path, a, **hdf5plugin.Bitshuffle()),
    "lz4.h5": lambda path, a: compressed(path, a, **hdf5plugin.LZ4()),
    "v5.mat": lambda path, a: scipy.io.savemat(path, {"a": a, "note": "text"}),
    "v7.MAT": lambda path, a: scipy.io.savemat(path, {"a": a}, do_compression=True),
    "v73.mat": lambda path, a: save_matlab73(path, a=a),
    "a.tif": tifffile.imwrite,
    "big-endian.TIFF": lambda path, a: tifffile.imwrite(path, a, byteorder=">"),
    "imagej.tif": lambda path, a: tifffile.imwrite(path, a, imagej=True, truncate=True),
    "deflate.tif": lambda path, a: tifffile.imwrite(path, a, compression="zlib"),
    "appended.tif": page_by_page,
    "pillow.tif": with_pillow,
    "lzw.tif": lambda path, a: with_pillow(path, a, compression="tiff_lzw"),
}
FOLDERS = {
    "pngs": lambda path, a: numbered(path, a, ".PNG"),
    "tiffs": lambda path, a: numbered(path, a, ".tif"),
}


@pytest.mark.parametrize("name", WRITERS | FOLDERS)
def test_every_format_gives_the_same_array(name):
    (WRITERS | FOLDERS)[name](name, STACK)
    index = (slice(3, 11), slice(None), slice(2, 4))
    with ExitStack() as resources:
        np.testing.assert_array_equal(open_array(name, resources).read(index), STACK[index])
    np.testing.assert_array_equal(read_array(name), STACK, strict=True)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.8])
def test_a_truncated_file_is_named(name, share):
    WRITERS[name](name, np.tile(STACK, (1, 4, 4)) + np.arange(28, dtype=np.uint16) ** 3)
    data = Path(name).read_bytes()
    Path(name).write_bytes(data[: int(share * len(data))])
    with pytest.raises(FileError, match=rf"^{name}[^\n]+$"):
        read_array(name)


def test_a_large_archive_member_is_unpacked_to_disk(monkeypatch):
    monkeypatch.setattr(npy, "_LARGEST_LOADED", 0)
    np.savez_compressed("a.npz", STACK)
    np.testing.assert_array_equal(read_array("a.npz"), STACK)


def test_both_matlab_formats_give_complex_arrays_in_matlab_order():
    array = np.arange(24).reshape(3, 4, 2) * (1 + 2j)
    scipy.io.savemat("v5.mat", {"a": array, "s": scipy.sparse.eye(3)})
    save_matlab73("v73.mat", a=array)
    np.testing.assert_array_equal(read_array("v5.mat:a"), array)
    np.testing.assert_array_equal(read_array("v73.mat"), array)
    np.testing.assert_array_equal(read_array("v5.mat:s"), np.eye(3))


@needs_samples
def test_real_samples():
    modes = read_array(f"{READERS}/v5_ortho-in.mat:modes")
    assert (modes.shape, modes.dtype.kind) == ((16, 16, 7), "c")
    with h5py.File(READERS / "v73_exp_data_lorenz_ST.mat") as file:
        for name in file:
            assert read_array(f"{file.filename}:{name}").shape == (3, 400)
    with Image.open(READERS / "BIL113_zstack.tif") as image:
        pages = [np.array(page) for page in ImageSequence.Iterator(image)]
    np.testing.assert_array_equal(read_array(READERS / "BIL113_zstack.tif"), pages)


def test_a_glob_is_in_natural_order_and_a_mixed_folder_is_refused():
    numbered("f", STACK, ".png")
    Image.fromarray(STACK[0]).save("f/dark.png")
    np.testing.assert_array_equal(read_array("f/frame*.png"), STACK)
    with pytest.raises(FileError, match=r"dark.png, frame\*.png"):
        read_array("f")
    Image.fromarray(STACK[0, :5]).save("f/frame12.png")
    with pytest.raises(FileError, match=r"frame12\.png: is 5 × 7"):
        read_array("f/frame*.png")


def test_only_grey_pictures_are_read():
    grey = Image.fromarray((STACK[0] // 256).astype(np.uint8))
    grey.convert("RGB").save("grey.png")
    np.testing.assert_array_equal(read_array("grey.png"), STACK[0] // 256)
    Image.new("RGB", (4, 4), "red").save("red.png")
    with pytest.raises(FileError, match="colour"):
        read_array("red.png")


@pytest.mark.parametrize("name", ["a.npz", "a:b.h5", "a.mat"])
def test_an_ambiguous_file_lists_its_arrays(name):
    arrays = {"first": STACK, "second": STACK + 1}
    {"z": np.savez, "5": save_hdf5, "t": save_matlab73}[name[-1]](name, **arrays)
    np.testing.assert_array_equal(read_array(f"{name}:second"), STACK + 1)
    for source in (name, f"{name}:third"):
        with pytest.raises(FileError, match="'first', 'second'"):
            read_array(source)


def test_links_and_virtual_datasets_need_their_sources():
    save_hdf5("part.h5", data=STACK)
    layout = h5py.VirtualLayout(STACK.shape, STACK.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "data", STACK.shape)
    with h5py.File("master.h5", "w") as file:
        file.create_virtual_dataset("virtual", layout)
        file["linked"] = h5py.ExternalLink("part.h5", "data")
        file["group"] = h5py.ExternalLink("part.h5", "/")
    for name in ("virtual", "linked", "group/data"):
        with ExitStack() as resources:
            stored = open_array(f"master.h5:{name}", resources)
            np.testing.assert_array_equal(stored.read(), STACK)
            assert "part.h5" in [path.name for path in stored.paths]
    Path("part.h5").unlink()
    for name in ("virtual", "linked"):
        with pytest.raises(FileError, match=r"part\.h5"):
            read_array(f"master.h5:{name}")


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_nothing_is_unpickled(name):
    WRITERS[name](name, np.array([Touches()]))
    with pytest.raises(FileError, match="pickled"):
        read_array(name)
    assert not Path("unpickled").exists()


def test_a_small_file_cannot_declare_a_huge_array():
    shape = (10**7, 4, 64, 64)
    with Path("a.npy").open("wb") as file:
        npy.write_header(file, shape, np.dtype(float))
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.write("a.npy")
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("empty", shape, float)
        file.create_dataset("begun", shape, float, chunks=(1, 1, 64, 64))[0] = 1
    tifffile.imwrite("a.tif", shape=(9000, 9000), dtype=np.uint8)
    with Path("a.tif").open("r+b") as file:
        file.truncate(1000)
    for name in ("a.npy", "a.npz", "a.h5:empty", "a.h5:begun", "a.tif"):
        with ExitStack() as resources, pytest.raises(FileError, match="declare"):
            open_array(name, resources)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n300,4+1j\n",
        "\ufeff1.5;-2;\r\n\r\n3e2;4 + 1i;\r\n",
        '# made by NumPy\n"1.5"\t−2\n300\t(4+1j)',
        " 1.5  -2\n 300 4+1i\n",
    ],
)
def test_csv_spellings(text):
    Path("a.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(read_array("a.csv"), [[1.5, -2], [300, 4 + 1j]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,5;2\n", "line 1 has '1,5'"),
        ("a,b\n1,2", "header"),
        ("1,2\n3", "line 2"),
        ("(1.5)", "not a number"),
        ("", "empty"),
    ],
)
def test_csv_mistakes(text, cause):
    Path("a.csv").write_text(text)
    with pytest.raises(FileError, match=cause):
        read_array("a.csv")


@given(
    batch=st.lists(st.integers(2, 4), min_size=1, max_size=2),
    n_masks=st.integers(1, 3),
    flat=st.booleans(),
    slowest=st.booleans(),
    last=st.booleans(),
    data=st.data(),
)
def test_any_run_of_items_is_found_in_any_layout(batch, n_masks, flat, slowest, last, data):
    y = np.arange(np.prod(batch) * n_masks * 35).reshape(*batch, n_masks, 5, 7)
    array = np.moveaxis(y, -3, 0) if slowest else y
    array = array.reshape(-1, 5, 7) if flat else array
    array = array.T.swapaxes(0, 1) if last else array
    frames = next(framings(open_array(array, ExitStack()), 2, -1 if last else None))
    items = Items(frames, (n_masks, 5, 7), n_masks, slowest)
    assert items.batch == ((np.prod(batch),) if flat else tuple(batch))
    first = data.draw(st.integers(0, items.count - 1))
    stop = data.draw(st.integers(first + 1, items.count))
    expected = y.reshape(-1, n_masks, 5, 7)[first:stop]
    np.testing.assert_array_equal(items.read(range(first, stop)), expected)
