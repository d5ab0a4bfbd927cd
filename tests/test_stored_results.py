"""Files as release 0.1.0 wrote them. Users keep these, so the files here never change."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest

import unsquare as us
from problems import command, load_hdf5, refusal

RUN = "reconstruct y.npy --masks masks.npy --no-centered --gain 2 -o out.h5 --resume"
SETTINGS = """{"amplitudes": false, "stack_axis": null, "mask_slowest": false, "phase_masks": false,
"grey_range": null, "ndim": null, "padded": false, "signal_shape": null, "precision": null,
"real": false, "noise": {"type": "PoissonNoise", "gain": 2.0}, "prior": "auto", "valid": null,
"saturation": null, "background": null, "exposure": null, "method": "auto", "x0": null, "seed": 0,
"tol": null, "max_passes": null, "warm_start": false, "centered": false, "centering": "given"}"""
INPUTS = """{"intensities": {"array": "", "shape": [2, 6, 4, 5],
"stamp": "bf816c9418beb432ef173967b0f75b1b47fec9d56d6c91522d9c925509497144", "source": "y.npy"},
"masks": {"array": "", "shape": [6, 4, 5],
"stamp": "c7e8c44f3b9d0f1843954d94391f81c48369a3ae00eddd893f185516fdf05679", "source": "masks.npy"},
"operator": {"shape": [6, 4, 5],
"sha256": "729583020ed646f45852f18545f3d9c8228ebc08fe37a57fb3e3255884e981d0"}}"""
CHUNKS = ["000000000-842733963.chunk", "000000001-4052092292.chunk"]
# No solver would give these, so they show that nothing was solved again.
FIELDS = {
    "x": np.arange(40, dtype=np.complex64).reshape(2, 4, 5) * (1 + 2j),
    "error_estimate": np.array([0.25, 1.0]),
    "residual": np.array([0.125, np.nan]),
    "passes": np.array([17, 0], np.int64),
    "converged": np.array([True, False]),
    "message": np.array(["Converged.", "Not recovered: δ is small."]),
}


@pytest.fixture(autouse=True)
def _with_inputs(in_scratch):
    turns = np.arange(120).reshape(6, 4, 5) ** 2 // 7 % 4
    np.save("masks.npy", np.array([1, 1j, -1, -1j], np.complex64)[turns])
    np.save("y.npy", np.arange(240, dtype=np.uint16).reshape(2, 6, 4, 5))
    for name in ("masks.npy", "y.npy"):
        os.utime(name, ns=(0, 10**18))


def write_result(version=1):
    with h5py.File("out.h5", "w") as file:
        file.attrs.update(format="unsquare result", format_version=version)
        file.attrs.update(version="0.1.0", centered=False)
        file.update(FIELDS | {"message": FIELDS["message"].astype(h5py.string_dtype())})
        file.update(settings=SETTINGS, inputs=INPUTS)


def write_interrupted_run(chunks):
    Path("out.h5.partial").mkdir()
    header = {"journal_version": 1, "settings": json.loads(SETTINGS), "inputs": json.loads(INPUTS)}
    header |= {"chunk_size": 1, "replaces": None}
    Path("out.h5.partial/run.json").write_text(json.dumps(header))
    for item, name in enumerate(chunks):
        with Path("out.h5.partial", name).open("wb") as file:
            for values in FIELDS.values():
                np.save(file, values[item : item + 1])


def test_a_result_opens_whole_and_counts_as_finished():
    write_result()
    before = Path("out.h5").read_bytes()
    for name in FIELDS.keys() - {"message"}:
        found = us.files.read_array(f"out.h5:{name}")
        np.testing.assert_array_equal(found, FIELDS[name], strict=True)
    options = {"centered": False, "noise": us.PoissonNoise(2.0), "resume": True}
    summary = us.reconstruct_files("y.npy", "out.h5", masks="masks.npy", **options)
    assert (summary.resumed, summary.centered, summary.centering) == (2, False, "given")
    assert summary.message == FIELDS["message"][1]
    np.testing.assert_array_equal(summary.converged, FIELDS["converged"])
    np.testing.assert_array_equal(summary.residual, FIELDS["residual"])
    assert command(RUN) == 3
    assert Path("out.h5").read_bytes() == before


def test_a_result_of_other_settings_or_a_later_format_is_not_taken_for_this_one(capsys):
    write_result()
    assert "the setting noise changed" in refusal(f"{RUN} --gain 3", capsys)
    write_result(version=99)
    assert "newer" in refusal(RUN, capsys)


@pytest.mark.parametrize("finished", [1, 2])
def test_an_interrupted_run_goes_on_and_is_written_with_the_same_datasets(finished):
    write_result()
    expected = load_hdf5("out.h5")
    Path("out.h5").unlink()
    write_interrupted_run(CHUNKS[:finished])
    assert command(RUN) == 3
    result = load_hdf5("out.h5")
    for name in FIELDS:
        assert len(result[name]) == 2
        np.testing.assert_array_equal(
            result[name][:finished], expected[name][:finished], strict=True
        )
    for name in ("settings", "inputs"):
        assert json.loads(result[name]).items() >= json.loads(expected[name]).items()
