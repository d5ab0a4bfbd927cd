"""Pictures mean what their tags say, and detectors' frames keep their marks for gaps."""

import struct
import zlib
from pathlib import Path

import fabio.cbfimage
import fabio.edfimage
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import unsquare as us
from problems import command, problem, refusal, worst_error
from unsquare.files import FileError, read_array

STACK = np.random.default_rng(0).integers(256, size=(8, 6, 10), dtype=np.uint8)
GREY = STACK[0]
ELEMENTS = b"X-Binary-Number-of-Elements: 60"

pytestmark = pytest.mark.usefixtures("in_scratch")


def paletted():
    order = np.random.default_rng(1).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[GREY])
    image.putpalette(order.repeat(3).tolist())
    return image


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.BMP"])
@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "LA", "1"])
def test_a_grey_picture_is_the_same_however_it_is_saved(name, mode):
    expected = GREY > 127 if mode == "1" else GREY
    mode = "L" if (name, mode) == ("a.BMP", "LA") else mode
    (paletted() if mode == "P" else Image.fromarray(expected).convert(mode)).save(name)
    np.testing.assert_array_equal(read_array(name), expected)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"truncate": True}])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero(dtype, options):
    tifffile.imwrite("a.tif", np.iinfo(dtype).max - STACK.astype(dtype), photometric=0, **options)
    np.testing.assert_array_equal(read_array("a.tif"), STACK)
    tifffile.imwrite("a.tif", STACK > 99, photometric="miniswhite")
    np.testing.assert_array_equal(read_array("a.tif"), STACK <= 99)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("samples", [1, 3])
def test_orientation_is_what_pillow_makes_of_it(orientation, samples):
    def upright(page):
        image = Image.fromarray(page)
        image.getexif()[274] = orientation
        return np.asarray(ImageOps.exif_transpose(image))

    values = STACK if samples == 1 else STACK[..., None].repeat(3, -1)
    tifffile.imwrite("a.tif", values, extratags=[(274, "H", 1, orientation, False)])
    np.testing.assert_array_equal(read_array("a.tif"), [*map(upright, STACK)])


def test_each_page_has_its_own_orientation():
    with tifffile.TiffWriter("a.tif") as file:
        for number, page in enumerate(STACK):
            turn = [(274, "H", 1, 4 if number == 3 else 1)]
            file.write(page[::-1] if number == 3 else page, extratags=turn, metadata=None)
    np.testing.assert_array_equal(read_array("a.tif"), STACK)


@pytest.mark.parametrize("odd", [[2], [1, 3, 5, 7]])
@pytest.mark.parametrize("options", [{"compression": "zlib"}, {"rowsperstrip": 2}])
def test_pages_that_are_encoded_differently_keep_their_order(odd, options):
    with tifffile.TiffWriter("a.tif") as file:
        for number, page in enumerate(STACK):
            file.write(page, metadata=None, **(options if number in odd else {}))
    np.testing.assert_array_equal(read_array("a.tif"), STACK)


def test_a_page_of_another_type_is_not_taken_for_the_firsts():
    with tifffile.TiffWriter("a.tif") as file:
        for number, page in enumerate(STACK):
            file.write(page.astype("f4" if number == 3 else "u4"), metadata=None)
    with pytest.raises(FileError, match="page 3 differs"):
        read_array("a.tif")


@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize("values", [GREY, STACK])
@pytest.mark.parametrize("step", [1, -1])
def test_a_thumbnail_is_passed_over(metadata, values, step):
    with tifffile.TiffWriter("a.tif") as file:
        for part, kind in [(values, 0), (np.zeros((4, 4, 3), np.uint8), 1)][::step]:
            file.write(part, subfiletype=kind, metadata=metadata)
    np.testing.assert_array_equal(read_array("a.tif"), values, strict=True)


def test_a_run_in_colour_may_begin_in_the_dark():
    frames = np.stack([0 * np.dstack(STACK[:3]), np.dstack(STACK[:3])])
    tifffile.imwrite("a.tif", frames)
    np.testing.assert_array_equal(read_array("a.tif"), frames)


def test_colours_are_never_taken_for_grey():
    fire = np.arange(256, dtype=np.uint16) * np.array([[256], [100], [0]], np.uint16)
    tifffile.imwrite("a.tif", GREY, colormap=fire)
    with pytest.raises(FileError, match="colour"):
        read_array("a.tif")
    tifffile.imwrite("imagej.tif", STACK, colormap=fire, imagej=True)
    np.testing.assert_array_equal(read_array("imagej.tif"), STACK)
    for array, planes in [(STACK[[0, 0, 0]], "separate"), (np.dstack(STACK[:4]), "contig")]:
        tifffile.imwrite("a.tif", array, photometric="rgb", planarconfig=planes)
        np.testing.assert_array_equal(read_array("a.tif"), array)


@pytest.mark.parametrize("text", ["ImageJ=1.53t\nimages=4\nslices=4\n", "ImageJ=1.53t\n", "ome"])
def test_pages_that_a_description_leaves_out_are_read(text):
    options = {"photometric": "minisblack", "metadata": None}
    if text == "ome":
        tifffile.imwrite("a.tif", STACK[:4], ome=True, photometric="minisblack")
    else:
        tifffile.imwrite("a.tif", STACK[:4], description=text, **options)
    tifffile.imwrite("a.tif", STACK[4:], append="force", **options)
    np.testing.assert_array_equal(read_array("a.tif"), STACK)


def test_pages_that_each_repeat_a_wrong_count_are_read():
    with tifffile.TiffWriter("a.tif") as file:
        for page in STACK:
            file.write(page, description="ImageJ=1.53t\nimages=4\nslices=4\n", metadata=None)
    np.testing.assert_array_equal(read_array("a.tif"), STACK)


@pytest.mark.parametrize("cuts", [[5, 10, 15], [1, 13], [9]])
def test_blocks_appended_to_a_tiff_are_one_run(cuts):
    x, masks, y = problem()
    for block in np.split(y.reshape(18, 21, 25), cuts):
        tifffile.imwrite("a.tif", block.squeeze(), append=True, photometric="minisblack")
    us.reconstruct_files("a.tif", "x.npy", masks=masks, centered=False)
    assert worst_error(np.load("x.npy"), x) < 1e-3


@pytest.mark.parametrize(("depth", "row"), [(1, b"\x50"), (2, b"\x1b"), (4, b"\x01\x2f")])
def test_a_shallow_png_keeps_its_levels(depth, row):
    header = struct.pack(">2I5B", 4, 1, depth, 0, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(b"\0" + row), b"IEND"
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    expected = {1: [0, 1, 0, 1], 2: [0, 1, 2, 3], 4: [0, 1, 2, 15]}[depth]
    assert read_array("a.png").tolist() == [expected]


@pytest.mark.parametrize("poster", [False, True])
def test_an_animation_gives_every_frame(poster, capsys):
    first, *others = map(Image.fromarray, STACK)
    first.save("a.png", save_all=True, append_images=others, default_image=poster)
    np.testing.assert_array_equal(read_array("a.png"), STACK[poster:])
    assert command("simulate a.png -o out.npz") == 0
    np.testing.assert_array_equal(read_array("out.npz:truth"), STACK[poster:])
    first.save("a.gif", save_all=True, append_images=others)
    assert "8 frames" in refusal("simulate a.gif -o out.h5", capsys)


def write_cbf(path, frame):
    """By the format's definition of byte offsets."""
    steps = np.diff(frame.ravel(), prepend=0).tolist()
    data = b"".join(
        struct.pack("<b", step) if abs(step) < 128 else b"\x80\x00\x80" + struct.pack("<i", step)
        for step in steps
    )
    header = f"""###CBF: VERSION 1.5
data_frame

_array_data.data
;
--CIF-BINARY-FORMAT-SECTION--
Content-Type: application/octet-stream;
     conversions="x-CBF_BYTE_OFFSET"
Content-Transfer-Encoding: BINARY
X-Binary-Size: {len(data)}
X-Binary-Element-Type: "signed 32-bit integer"
X-Binary-Size-Fastest-Dimension: {frame.shape[1]}
X-Binary-Size-Second-Dimension: {frame.shape[0]}

"""
    ending = b"\r\n--CIF-BINARY-FORMAT-SECTION----\r\n;\r\n"
    Path(path).write_bytes(
        header.replace("\n", "\r\n").encode() + b"\x0c\x1a\x04\xd5" + data + ending
    )


def write_edf(path, *frames, more=""):
    with Path(path).open("wb") as file:
        for frame in frames:
            keys = (
                f"Dim_1 = {frame.shape[1]} ;\nDim_2 = {frame.shape[0]} ;\nSize = {4 * frame.size}"
            )
            header = (
                f"{{\nByteOrder = HighByteFirst ;\nDataType = SignedInteger ;\n{keys} ;\n{more}"
            )
            file.write(f"{header:<510}}}\n".encode() + frame.astype(">i4").tobytes())


@pytest.mark.parametrize(("suffix", "write"), [("cbf", write_cbf), ("edf", write_edf)])
def test_a_folder_of_a_detectors_frames_with_gaps(suffix, write):
    x, masks, y = problem()
    frames = np.rint(y).astype(np.int32).reshape(18, 21, 25)
    frames[:, 7:9], frames[:, 3, 4] = -1, -2
    Path("run").mkdir()
    for number, frame in enumerate(frames):
        write(f"run/scan_1_{number:05}.{suffix}", frame)
    np.testing.assert_array_equal(read_array("run"), frames, strict=True)
    assert us.reconstruct_files("run", "x.npy", masks=masks).converged.all()
    assert worst_error(np.load("x.npy"), x) < 0.01


def test_an_edf_of_several_frames_with_a_dummy_value():
    frames = np.where(STACK < 20, -10, STACK.astype(int))
    write_edf("a.edf", *frames, more="Dummy = -10 ;\nDDummy = 0.1 ;\n")
    np.testing.assert_array_equal(read_array("a.edf"), np.where(frames < 0, 2**31 - 1, frames))


@pytest.mark.parametrize("name", ["a.cbf", "a.edf", "a.bmp"])
def test_a_frame_cut_anywhere_is_refused_or_whole(name):
    if name == "a.bmp":
        Image.fromarray(GREY).save(name)
    else:
        kind = fabio.cbfimage.CbfImage if name == "a.cbf" else fabio.edfimage.EdfImage
        kind(data=GREY.astype(np.int32)).write(name)
    data, refused = Path(name).read_bytes(), 0
    for length in range(0, len(data), 7):
        Path(name).write_bytes(data[:length])
        try:
            np.testing.assert_array_equal(read_array(name), GREY)
        except FileError:
            refused += 1
    assert refused > len(data) / 8


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data.replace(b"\x01" * 20, b"", 1), "truncated"),
        (lambda data: data[:-60], "truncated"),
        (lambda data: data.replace(b"Dimension: 6", b"Dimension: 7"), "dimensions"),
        (lambda data: data + data, "2 images"),
        (
            lambda data: data.replace(b"Dimension: 6", b"Dimension: 5\r\n" + ELEMENTS),
            "dimensions",
        ),
    ],
)
def test_a_damaged_cbf_without_a_checksum_is_refused(damage, cause):
    write_cbf("a.cbf", np.arange(60).reshape(6, 10))
    Path("a.cbf").write_bytes(damage(Path("a.cbf").read_bytes()))
    with pytest.raises(FileError, match=cause):
        read_array("a.cbf")


def test_the_checksum_of_a_cbf_is_heeded():
    fabio.cbfimage.CbfImage(data=np.ones((6, 10), np.int32)).write("a.cbf")
    Path("a.cbf").write_bytes(Path("a.cbf").read_bytes().replace(b"\xd5\x01", b"\xd5\x02"))
    with pytest.raises(FileError, match="Checksum"):
        read_array("a.cbf")
