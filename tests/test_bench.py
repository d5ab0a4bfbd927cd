"""The benchmarks run, give right answers and rank their gaps. Nothing here depends on a time."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")

ROOT = Path(__file__).parents[1]


def bench(store, *words):
    line = [sys.executable, "-m", "bench", "--no-peers", "--store", store, *words]
    return subprocess.run(line, cwd=ROOT, capture_output=True, text=True)


def stored(folder):
    return {path.stem: json.loads(path.read_text())["rows"] for path in folder.glob("*.json")}


def tables(text):
    """Each table's rows, as dictionaries by heading."""
    found = []
    text = text.read_text("utf-8") if isinstance(text, Path) else text
    for block in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        header, _, *rows = (line[2:-2].split(" | ") for line in block.splitlines())
        found.append([dict(zip(header, row, strict=True)) for row in rows])
    return found


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    done = bench(folder, "--quick")
    assert done.returncode == 0, done.stderr
    return folder


def cases(page):
    """How each row of a table or a list begins, after the headlines and the method."""
    text = page.read_text("utf-8")
    return re.findall(r"^[|-] (?!Case |--- |\*\*)(.*)", text[text.index("\n## ") :], re.MULTILINE)


def test_every_row_of_every_group_is_on_the_page(quick):
    groups = stored(quick)
    assert {"product", "operators", "spectral", "image", "methods", "stacks"} < set(groups)
    assert all(groups.values())
    shown = cases(quick / "benchmark-results.md")
    rows = [row for rows in groups.values() for row in rows]
    assert len(shown) == len(rows)
    assert not any(" nan " in page.read_text("utf-8") for page in ROOT.glob("docs/benchmark-*.md"))
    assert all(any(line.startswith(row["case"]) for line in shown) for row in rows)
    assert (quick / "images/benchmark-results.png").read_bytes().startswith(b"\x89PNG")


def test_no_column_is_mostly_empty(quick):
    for page in [quick / "benchmark-results.md", *ROOT.glob("docs/benchmark-*.md")]:
        for table in tables(page):
            for heading in table[0]:
                assert 2 * sum(bool(row[heading]) for row in table) > len(table), heading


def test_headlines_come_from_the_rows(tmp_path):
    def row(case, seconds, ratio, steps):
        figures = [{"name": "solvephase", "value": ratio, "at_least": 50}]
        note = f"solvephase: {steps} × lbfgs(1) from constant; deepinv: 9 × GD(1) from constant"
        return {"case": case, "seconds": seconds, "figures": figures, "note": note}

    rows = [row("256², `coins`", 0.007, 12, 21), row("1024², `retina`", 1.5, 17, 23)]
    group = {"name": "image", "setting": "an abacus", "seconds": 1, "rows": rows}
    (tmp_path / "image.json").write_text(json.dumps(group))
    done = bench(tmp_path, "--report")
    assert done.returncode == 0, done.stderr
    (headline,), _ = tables(tmp_path / "benchmark-results.md")
    assert list(headline.values()) == [
        "Other photos from four patterns",
        "7 ms to 1.5 s<br>12x to 17x solvephase (lbfgs(1) from constant)",
    ]


@pytest.mark.parametrize("group", ["spectral", "noisy", "image", "methods", "layouts", "stacks"])
def test_what_is_timed_is_a_right_answer(quick, group):
    checked = [
        (row["case"], figure)
        for row in stored(quick)[group]
        for figure in row["figures"]
        if figure["name"] in ("error", "angle") and figure["at_most"]
    ]
    assert checked
    for case, figure in checked:
        assert figure["value"] <= figure["at_most"], case


def test_gaps_are_ranked_and_a_rerun_keeps_the_other_groups(tmp_path):
    def row(case, numpy, ffts, memory):
        figures = [
            {"name": "NumPy", "value": numpy, "at_least": 10},
            {"name": "SciPy", "value": 4, "at_least": 3},
            {"name": "deepinv", "value": float("inf"), "at_least": 1},
            {"name": "FFT limit", "value": ffts, "at_most": 1.3},
            {"name": "memory limit", "value": memory},
        ]
        return {"case": case, "seconds": 0.0025, "figures": figures}

    rows = [row("a", 2, 1.2, 3), row("b", 12, 2.6, 1.5)]
    group = {"name": "product", "setting": "an abacus", "seconds": 1, "rows": rows}
    (tmp_path / "product.json").write_text(json.dumps(group))
    done = bench(tmp_path, "--quick", "verdicts", "paper", "patterns", "ensembles")
    assert done.returncode == 0, done.stderr

    _, (a, b) = tables(tmp_path / "benchmark-results.md")
    assert (a["Time"], a["NumPy"], b["NumPy"], a["deepinv"]) == ("2.5 ms", "2x", "12x", "fails")
    (gaps,) = tables(done.stdout)
    assert [(gap["Gap"], gap["Figure"], gap["Worst case"], gap["Rows short"]) for gap in gaps] == [
        ("5", "NumPy", "a", "1 of 2"),
        ("3", "memory limit", "a", "2 of 2"),
        ("2", "FFT limit", "b", "1 of 2"),
    ]
    studies = [row for table in tables(tmp_path / "benchmark-studies.md") for row in table]
    (total,) = (row for row in studies if row["Case"].startswith("all kinds"))
    assert total["converged but wrong"] == "0"


def test_scans_are_timed_to_a_fit_that_reaches_the_goal(tmp_path):
    done = bench(tmp_path, "--quick", "scans")
    assert done.returncode == 0, done.stderr
    rows = stored(tmp_path)["scans"]
    assert len(cases(tmp_path / "benchmark-studies.md")) == len(rows)
    figures = [figure for row in rows for figure in row["figures"]]
    assert all(0 <= figure["value"] < float("inf") for figure in figures)
    (goal,) = (figure for figure in figures if figure["name"] == "residual" and figure["at_most"])
    assert goal["value"] <= goal["at_most"]


def test_an_unknown_group_is_refused(tmp_path):
    done = bench(tmp_path, "prodcut")
    assert done.returncode == 2
    assert "no group is named prodcut; choose among product" in done.stderr
