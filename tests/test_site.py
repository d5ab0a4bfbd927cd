"""The manual builds as a site, with warnings as errors."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import unsquare as us

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    line = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", site]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {path.stem: path.read_text("utf-8") for path in site.glob("*.html")}


def test_the_reference_has_every_public_name(pages):
    shown = set(re.findall(r'<h\d id="unsquare\.(?:[\w.]+\.)?(\w+)"', pages["reference"]))
    public = {*us.__all__, *us.priors.__all__, *us.theory.__all__, "Gram"}
    assert public - shown == {"INSTRUCTION_SET", "priors", "PriorLike", "as_prior"}


def test_formulas_are_typeset(pages):
    assert pages["methods"].count('display="block"') > 5
    for name, page in pages.items():
        prose = re.sub(r"<(code|script)\b.*?</\1>", "", page, flags=re.DOTALL)
        assert not re.search(r"arithmatex|\$", prose), name


def test_a_page_loads_nothing_from_the_network(pages):
    for name, page in pages.items():
        assert not re.search(r'<(script|link|img)\b[^>]*(src|href)="(https?:)?//', page), name


def test_every_picture_is_shown(pages):
    shown = set(re.findall(r'src="images/([^"]+)"', "".join(pages.values())))
    assert shown == {path.name for path in (ROOT / "docs/images").iterdir()}
