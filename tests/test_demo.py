import re

import numpy as np
import pytest
import skimage.data
from PIL import Image

from unsquare.cli import main
from unsquare.photos import SAMPLE_SHAPE, read_photo, sample_photo

PHOTO = skimage.data.astronaut()[::4, ::5]


def test_the_sample_photo_is_recovered(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    text = capsys.readouterr().out
    baseline, optimal = map(float, re.findall(r"overlap ([\d.]+)", text))
    assert "820 × 1280 × 3" in text
    assert "one pattern, at its own 400 × 600" in text
    exact, single = map(float, re.findall(r"error ([\d.e-]+),", text))
    assert exact < 1e-4
    assert single < 0.01
    assert baseline < 0.05
    assert optimal == pytest.approx(0.755, abs=0.02)
    with Image.open("demo.png") as picture:
        assert np.std(np.asarray(picture)) > 10


def test_the_sample_at_its_own_size_is_not_resampled():
    planes = np.moveaxis(skimage.data.coffee(), -1, 0)
    np.testing.assert_allclose(255 * sample_photo(*SAMPLE_SHAPE), planes, atol=1e-3)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "LA", "1", "CMYK"])
def test_any_kind_of_photo(mode, tmp_path):
    Image.fromarray(PHOTO).convert(mode).save(tmp_path / "photo.TIF")
    assert main(["demo", str(tmp_path / "photo.TIF"), "-o", str(tmp_path / "out.png")]) == 0
    assert len(read_photo(tmp_path / "photo.TIF")) == (1 if mode in ("L", "LA", "1") else 3)


def test_sixteen_bits_and_rotation_are_respected(tmp_path):
    grey = PHOTO[..., 0].astype(np.uint16) * 257
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(grey).save(tmp_path / "photo.png", exif=exif)
    np.testing.assert_allclose(
        read_photo(tmp_path / "photo.png")[0], np.rot90(grey, -1) / grey.max(), 1e-6
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.png"], "missing.png"),
        (["text.png"], "cannot be read"),
        (["black.png"], "black"),
        (["photo.png", "-o", "./photo.png"], "is an input"),
        (["photo.png", "-o", "nowhere/out.png"], "not a folder"),
        (["photo.png", "--n-masks", "0"], "--n-masks"),
        (["photo.png", "--seed", "-1"], "--seed"),
        (["photo.png", "-o", "out.doc"], "unknown format"),
    ],
)
def test_mistakes_get_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.png").write_text("not a picture")
    Image.fromarray(PHOTO).save("photo.png")
    Image.fromarray(0 * PHOTO).save("black.png")
    assert main(["demo", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
