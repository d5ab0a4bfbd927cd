import struct
import subprocess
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

from problems import READERS, needs_samples, problem, save_hdf5, save_matlab73
from unsquare import reconstruct_files
from unsquare.files import FileError, matlab, npy, open_array, read_array
from unsquare.files.stored import boxes
from unsquare.stacks.items import Items, framings
from unsquare.stacks.job import Job

STACK = np.random.default_rng(0).integers(60_000, size=(12, 9, 7), dtype=np.uint16)

pytestmark = pytest.mark.usefixtures("in_scratch")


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


@pytest.mark.parametrize("compressed", [False, True])
def test_the_fields_of_a_matlab_struct(compressed):
    field = np.arange(6).reshape(2, 3) * (1 + 2j)
    inner = {"field": field, "sparse": scipy.sparse.eye(3, format="csc")}
    cell, several = np.array([1, "a"], object), np.ones(2, [("a", float)])
    data = {"y": STACK, "inner": inner, "note": "text", "cell": cell, "several": several, "no": []}
    scipy.io.savemat("a.mat", {"data": data, "alone": STACK[0]}, do_compression=compressed)
    with ExitStack() as resources:

        def read(name):
            return open_array(f"a.mat:{name}", resources).read()

        np.testing.assert_array_equal(read("data.y"), STACK, strict=True)
        np.testing.assert_array_equal(read("data.inner.field"), field)
        np.testing.assert_array_equal(read("data/inner/sparse"), np.eye(3))
        np.testing.assert_array_equal(read(""), STACK[0])
        choices = r"'data/y', 'data/inner/field', 'data/inner/sparse'$"
        for name in ("data", "data.note", "data.cell", "data.several.a", "data.no"):
            with pytest.raises(FileError, match=choices):
                read(name)


def test_a_struct_in_the_hdf5_format():
    save_matlab73("a.mat", **{"data/y": STACK, "data/note": STACK[0]})
    with h5py.File("a.mat", "r+") as file:
        file["data/note"].attrs["MATLAB_class"] = np.bytes_("char")
    np.testing.assert_array_equal(read_array("a.mat:data.y"), STACK)
    with pytest.raises(FileError, match="other than numbers"):
        read_array("a.mat:data.note")


@pytest.mark.parametrize("name", ["a", "a.b"])
def test_whole_doubles_that_matlab_stored_as_bytes_stay_doubles(name):
    values = np.array([[1, 255]], np.uint8)
    scipy.io.savemat("a.mat", {"a": {"b": values, "c": 1j} if name == "a.b" else values})
    # The array's flags, in which class 9 is uint8 and 6 is double.
    as_bytes, as_doubles = (struct.pack("=3I", 6, 8, kind) for kind in (9, 6))
    Path("a.mat").write_bytes(Path("a.mat").read_bytes().replace(as_bytes, as_doubles))
    np.testing.assert_array_equal(read_array(f"a.mat:{name}"), values.astype(float), strict=True)


def test_matlab_classes_are_kept_inside_and_outside_a_struct():
    arrays = {kind: np.eye(2, 3, dtype=kind) for kind in ("bool", "int16", "float32", "complex64")}
    sparse = {"flags": np.eye(2, dtype=bool), "phases": 1j * np.eye(2)}
    packed = {name: scipy.sparse.csc_matrix(array) for name, array in sparse.items()}
    scipy.io.savemat("a.mat", arrays | packed | {"data": arrays})
    fields = {f"data.{name}": array for name, array in arrays.items()}
    with ExitStack() as resources:
        for name, array in (arrays | sparse | fields).items():
            found = open_array(f"a.mat:{name}", resources).read()
            np.testing.assert_array_equal(found, array, strict=True)


@pytest.mark.parametrize("version", ["4.2c_SOL2", "6.1_SOL2", "7.4_GLNX86"])
def test_files_that_matlab_wrote(version):
    """SciPy ships them, in both byte orders."""
    folder = Path(scipy.io.matlab.__file__).parent / "tests/data"
    if not folder.exists():
        pytest.skip("this SciPy has no test data")
    expected = np.zeros((3, 5))
    expected[0], expected[:, 0] = range(1, 6), range(1, 4)
    for kind in ("matrix", "sparse"):
        found = read_array(folder / f"test{kind}_{version}.mat")
        np.testing.assert_array_equal(found, expected, strict=True)


def test_a_matlab_object_does_not_hide_the_arrays_beside_it():
    def element(kind, data):
        return struct.pack("=2I", kind, len(data)) + data + bytes(-len(data) % 8)

    scipy.io.savemat("a.mat", {"a": STACK})
    data = Path("a.mat").read_bytes()
    names = b"".join(element(1, name) for name in (b"note", b"MCOS", b"string"))
    string = element(14, element(6, struct.pack("=2I", 17, 0)) + names + data[128:])
    Path("a.mat").write_bytes(data[:128] + string + data[128:])
    np.testing.assert_array_equal(read_array("a.mat"), STACK)


def test_a_type_code_that_crashes_scipy_is_one_quiet_error(capfd):
    scipy.io.savemat("a.mat", {"a": np.ones((2, 2))})
    sound, damaged = (struct.pack("=2I", code, 32) for code in (9, 0))
    Path("a.mat").write_bytes(Path("a.mat").read_bytes().replace(sound, damaged))
    with pytest.raises(FileError, match=r"^a.mat: [^\n]*damaged[^\n]*$"):
        read_array("a.mat")
    assert capfd.readouterr() == ("", "")
    assert [path.name for path in Path().iterdir()] == ["a.mat"]


def test_a_matlab_checksum_is_heeded():
    scipy.io.savemat("a.mat", {"data": {"y": STACK}}, do_compression=True)
    data = Path("a.mat").read_bytes()
    Path("a.mat").write_bytes(data[:-1] + bytes([data[-1] ^ 0x55]))
    with pytest.raises(FileError, match="damaged"):
        read_array("a.mat")


def test_a_huge_field_is_refused_without_an_address_limit(monkeypatch):
    monkeypatch.setattr(matlab, "installed_memory", lambda: 2**29)
    scipy.io.savemat("a.mat", {"data": {"cell": np.full((3, 7), 1.0, object)}})
    small, huge = (struct.pack("=2i", *shape) for shape in [(3, 7), (2**13, 2**14)])
    Path("a.mat").write_bytes(Path("a.mat").read_bytes().replace(small, huge))
    with pytest.raises(FileError, match="more than fits in memory"):
        read_array("a.mat")


def test_one_child_reads_a_matlab_file_and_ends_before_the_solve(monkeypatch):
    _, masks, y = problem()
    scipy.io.savemat("a.mat", {"y": y[0].T, "masks": masks.T, "centered": False})
    children, start, solve = [], subprocess.Popen, Job.solve

    def noted(*arguments, **options):
        children.append(start(*arguments, **options))
        return children[-1]

    def checked(*arguments, **options):
        assert [child.poll() is not None for child in children] == [True]
        solve(*arguments, **options)

    monkeypatch.setattr(subprocess, "Popen", noted)
    monkeypatch.setattr(Job, "solve", checked)
    assert reconstruct_files("a.mat:y", "x.npy", masks="a.mat:masks").converged


def test_a_sparse_matrix_with_a_damaged_index_is_refused():
    scipy.io.savemat("a.mat", {"a": scipy.sparse.csc_matrix(([1.0], ([77], [0])), (99, 2))})
    sound, damaged = (struct.pack("=i", row) for row in (77, 2**30))
    data = Path("a.mat").read_bytes()
    Path("a.mat").write_bytes(data[:128] + data[128:].replace(sound, damaged))
    with pytest.raises(FileError, match=r"damaged.*(indices|row index)"):
        read_array("a.mat")


@pytest.mark.parametrize("cuts", [[4, 8], [5, 10], [1, 11]])
def test_any_run_of_pages_is_found_in_a_folder_of_stacks(cuts):
    Path("f").mkdir()
    for number, pages in enumerate(np.split(STACK, cuts)):
        tifffile.imwrite(f"f/{number}.tif", pages.squeeze(), photometric="minisblack")
    with ExitStack() as resources:
        stored = open_array("f", resources)
        assert stored.shape == ((3, 4, 9, 7) if cuts == [4, 8] else STACK.shape)
        for first, stop in [(0, 12), (3, 9), (4, 5), (11, 12)]:
            index = (slice(first, stop), slice(None), slice(2, 4))
            np.testing.assert_array_equal((stored.pages or stored).read(index), STACK[index])


def test_an_ome_set_of_several_files_is_read_once():
    Path("f").mkdir()
    planes = "".join(
        f'<TiffData FirstT="{6 * i}" PlaneCount="6">'
        f'<UUID FileName="{i}.ome.tif">urn:uuid:{i}</UUID></TiffData>'
        for i in range(2)
    )
    for i, pages in enumerate(np.split(STACK, 2)):
        description = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{i}"><Image><Pixels DimensionOrder="XYCZT" '
            f'SizeX="7" SizeY="9" SizeC="1" SizeZ="1" SizeT="12">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(f"f/{i}.ome.tif", pages, description=description, metadata=None)
    np.testing.assert_array_equal(read_array("f"), [STACK])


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


def test_a_picture_is_grey_unless_its_colours_differ():
    grey = Image.fromarray((STACK[0] // 256).astype(np.uint8))
    grey.convert("RGB").save("grey.png")
    np.testing.assert_array_equal(read_array("grey.png"), STACK[0] // 256)
    Image.new("RGB", (4, 4), "red").save("red.png")
    np.testing.assert_array_equal(read_array("red.png"), np.tile([255, 0, 0], (4, 4, 1)))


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


POSITIONS = [[1.5, -2], [30, 4.25], [5, 6]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "x (µm),y (µm)\n1.5,-2\n30,4.25\n5,6\n",
        "Scan 42; star, 8 keV\n\n,,\nx,y\n[µm],[µm]\n1.5,-2\n30,4.25\n\n5,6\n",
        "#x y\n% from MATLAB\n// and C\n1.5 -2\n30 4.25\n# stopped here\n5 6\n",
        "Scan 42\n1.5  -2\n30  4.25\n5  6\n",
        "wavelength,633\npoints,3\ni,j\n1.5,-2\n30,4.25\n5,6",
        "2027\nx\ty\n1.5\t-2\n30\t4.25\n5\t6",
        "sep=;\r\nX;Y\r\n1,5;-2\r\n30;4,25\r\n5;6\r\n",
        ",x,y\n0,1.5,-2\n1,30,4.25\n2,5,6\n",
        '"x" "y"\n"1" 1.5 -2\n"2" 30 4.25\n"3" 5 6\n',
        "2027-01-02 10:15\n1.5,-2\n30,4.25\n5,6\n",
        "time,x,y\n2027-01-02T10:15:00,1.5,-2\n2027-01-02T10:15:01,30,4.25\n10:15:02,5,6\n",
        "x    y\n---- ----\n1.5 -2\n30 4.25\n5 6\n",
        "02.01.2027;1,5;-2\n03.01.2027;30;4,25\n04.01.2027;5;6\n",
        "14-Mar-2027 10:15:00,1.5,-2\n14 March 2027,30,4.25\n1 Apr 27,5,6\n",
        "1.5 -2 # start\n30 4.25\n5 6 # end\n",
        ",0,1\n0,1.5,-2\n1,30,4.25\n2,5,6\n",
        '"","x","y"\n"1",1.5,-2\n"2",30,4.25\n"3",5,6\n',
        "file,x,y\na_1.tif,1.5,-2\na_2.tif,30,4.25\na_3.tif,5,6\n",
        ";;\n;x;y\n;1.5;-2\n;30;4.25\n;5;6\n",
        '"x","y"\n"1,5","-2"\n"30","4,25"\n"5","6"\n',
    ],
)
def test_what_stands_above_and_beside_a_table_is_passed_over(text, encoding):
    Path("a.csv").write_bytes(text.encode(encoding))
    np.testing.assert_array_equal(read_array("a.csv"), POSITIONS)


@pytest.mark.parametrize(
    ("text", "headings"),
    [
        ("x (um),y (um),note\n1,20,\n2,30,\n", [("x (um)", "y (um)")]),
        ("x;y;time\num;um;\n1;20;10:15\n2;30;10:16\n", [("um", "um"), ("x", "y")]),
        ("step 5 um, star, 8 keV\n1.0,20\n2,30\n", []),
        ("step 5 um,\nx,y\n1,20\n2,30\n", [("x", "y")]),
    ],
)
def test_a_blank_last_cell_hides_no_names_or_units(text, headings):
    Path("a.csv").write_text(text)
    with ExitStack() as resources:
        stored = open_array("a.csv", resources)
    assert stored.read().tolist() == [[1, 20], [2, 30]]
    assert list(stored.headings) == headings


def test_spaced_signs_of_complex_numbers_make_no_columns():
    Path("a.csv").write_text("1 + 2i\n-3 - 0.5i\n")
    assert read_array("a.csv").tolist() == [1 + 2j, -3 - 0.5j]


def test_two_frames_with_one_number_are_refused():
    Path("run").mkdir()
    for name in "frame1", "frame01", "frame2":
        tifffile.imwrite(f"run/{name}.tif", np.ones((2, 2), np.uint8))
    with pytest.raises(ValueError, match="two frames numbered 1"):
        read_array("run")


@pytest.mark.parametrize(
    "text", ["1,2", "1.0,2\n3,4", "1, 2\n3, 4", "1;2\n3;4", "x,y\n1,2\n3,4", "# x,y\n1,2\n3,4"]
)
def test_two_columns_that_cannot_be_one_are_read(text):
    Path("a.csv").write_text(text)
    assert np.atleast_2d(read_array("a.csv"))[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,500;2\n", "line 1 has '1,500'.*thousands"),
        ("1,5;2.5\n", "line 1 has '1,5'"),
        ("# y\n2\n1,5\n0,25\n", "line 3 has '1,5'.*decimal comma"),
        ("1,5e3\r\n-0,25\r\n", "decimal comma"),
        ("a,b\n", "line 1 has 'a'"),
        ("x,y\n1.5,oops\n2.5,3\n", "line 2 has 'oops'"),
        ("oops,1.5\n2.5,3\n3.5,4", "line 1 has 'oops'"),
        ("#N/A,#N/A\n2.5,3\n", "line 1 has '#N/A'"),
        ("exposure\nabout 1.5\n2.5\n3\n", "line 2"),
        ("1,5;2\n1.200,5;3\n", "line 2 has '1.200,5'"),
        ("NA\n2.5\n3\n", "line 1 has 'NA'"),
        ("1.5,2\n2.5,3\nx,y\n3.5,4\n", "line 3 has 'x'"),
        ("1.5,2\n2.5,3\nTotal,5\n", "'Total'"),
        ("1.5,2\n2.5,3\nthe end\n", "'the end'"),
        ("1.5 mm;2 mm\n2.5 mm;3 mm\n", "units"),
        ("1,2,3\n3", "line 1 has 3 values, but the last has 1"),
        ("x,y\n0.0,0.0,start\n1.5,2\n2.5,3\n", "line 2 has 3 values"),
        ("name,x,y\na,1.5,2\nb,2.5,3\nc,3.", "line 2 has 3 values"),
        ("a 1.5 2\nb 2.5 3\nc 3.", "line 1 has 3 values"),
        ("# exposure, s\n1,5\n2,5\n", "decimal comma"),
        ("10:15,1.5\n10:16,(2.5)\n10:17,3\n", r"line 2 has '\(2.5\)'"),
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


@given(st.lists(st.integers(1, 4), max_size=4), st.data())
def test_a_few_boxes_cover_any_stretch_of_a_batch(shape, data):
    numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    first = data.draw(st.integers(0, numbers.size - 1))
    span = range(first, data.draw(st.integers(first + 1, numbers.size)))
    found = list(boxes(numbers.shape, span))
    assert len(found) <= max(1, 2 * len(shape) - 1)
    assert [n for _, rows in found for n in span[rows]] == list(span)
    for box, rows in found:
        assert numbers[box].ravel().tolist() == list(span[rows])
