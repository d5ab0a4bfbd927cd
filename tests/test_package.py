"""What an installation promises: its types, its extras, and life beside other libraries."""

import ast
import re
import runpy
import shlex
import socket
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import unsquare as us
from unsquare import _core

PACKAGE = Path(us.__file__).parent
OPTIONAL = "dask distributed fabio h5py hdf5plugin imagecodecs matplotlib PIL skimage tifffile"
WITHOUT_EXTRAS = f"import sys; sys.modules.update(dict.fromkeys({OPTIONAL.split()}))\n"


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


def command_without_extras(line):
    return python(WITHOUT_EXTRAS + "from unsquare.cli import main; sys.exit(main())", *line.split())


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).random((16, 16))
    A = us.CodedDiffraction.random(x.shape, 6, seed=0)
    np.savez("data.npz", intensities=us.measure(A, x), masks=A.masks, centered=False)
    for name in ("in.h5", "in.tif", "in.png"):
        Path(name).write_bytes(b"never opened")
    return x


def test_every_module_imports_without_extras():
    paths = [path.relative_to(PACKAGE.parent).with_suffix("") for path in PACKAGE.rglob("*.py")]
    modules = {".".join(path.parts).removesuffix(".__init__") for path in paths}
    modules -= {"unsquare.__main__", "unsquare.stacks.cluster"}
    done = python(WITHOUT_EXTRAS + f"import {', '.join(sorted(modules))}")
    assert done.returncode == 0, done.stderr


def test_numpy_files_need_no_extra(data):
    done = command_without_extras("reconstruct data.npz --real -o x.npy")
    assert done.returncode == 0, done.stderr
    assert us.relative_error(np.load("x.npy"), data) < 1e-3


@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("demo", "demo"),
        ("simulate in.png -o out.npz", "demo"),
        ("figure masks", "demo"),
        ("thresholds --plot", "demo"),
        ("reconstruct data.npz -o x.npy --plot", "demo"),
        ("reconstruct data.npz -o x.h5", "files"),
        ("reconstruct in.h5 -o x.npy", "files"),
        ("reconstruct in.tif --masks data.npz:masks -o x.npy", "files"),
        ("reconstruct in.png --masks data.npz:masks -o x.npy", "files"),
        ("reconstruct data.npz -o x.npy --scheduler {address}", "dask"),
    ],
)
@pytest.mark.usefixtures("data")
def test_a_missing_extra_names_its_command(line, extra):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        done = command_without_extras(line.format(address=address))
    assert done.returncode == 1
    (message,) = done.stderr.splitlines()
    command = shlex.split(message.partition("; run: ")[2])
    assert command == [sys.executable, "-m", "pip", "install", f"unsquare[{extra}]"], message


def declared_members(body, prefix=""):
    """Each name in the stub, with its parameters if it is a function."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield node.name, ()
            yield from declared_members(node.body, f"{node.name}.")
        elif isinstance(node, ast.FunctionDef):
            yield prefix + node.name, parameters(node)
        elif isinstance(node, ast.AnnAssign) and prefix:
            yield prefix + node.target.id, ()


def built_members(owner, prefix=""):
    """The same for the core, where a class has one copy for each precision."""
    for name, value in vars(owner).items():
        if isinstance(value, type):
            name = re.sub(r"(32|64)$", "", name)
            yield name, ()
            yield from built_members(value, f"{name}.")
        elif isinstance(value, property):
            yield prefix + name, ()
        elif callable(value) and not re.match("_[a-z]", name):
            # pybind11 gives signatures only in docstrings, so mypy's stubtest cannot see them.
            for line in re.findall(rf"^(?:\d+\. )?({name}\(.*\)) ->", value.__doc__, re.MULTILINE):
                yield prefix + name, parameters(ast.parse(f"def {line}: ...").body[0])


def parameters(function):
    """Their names, and how many are optional. pybind11 calls the nameless ones arg0, arg1, ..."""
    arguments = function.args
    nameless = [a.arg for a in arguments.posonlyargs[:1] if a.arg == "self"]
    nameless += [f"arg{i}" for i in range(len(arguments.posonlyargs) - len(nameless))]
    return (*nameless, *(a.arg for a in arguments.args), len(arguments.defaults))


def test_the_stub_matches_the_built_core():
    assert (PACKAGE / "py.typed").exists()
    stub = ast.parse((PACKAGE / "_core.pyi").read_text())
    assert set(declared_members(stub.body)) == set(built_members(_core._native))


def test_the_typed_program_runs():
    program = runpy.run_path(str(Path(__file__).with_name("typed_program.py")))
    assert program["result"].converged


@pytest.mark.parametrize("library", ["mkl", "torch"])
def test_transforms_are_right_after_importing_a_library_with_mkl(library):
    """MKL exports FFTW's symbols, and once it is loaded globally it serves the core's calls."""
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    code = f"""
        import {library}, numpy as np, unsquare as us
        x = np.random.default_rng(0).standard_normal(10007)  # A prime, so FFTW transforms it.
        for dtype, bound in [(np.complex64, 1e-5), (np.complex128, 1e-12)]:
            A = us.CodedDiffraction.random(x.shape, 2, seed=0, dtype=dtype)
            expected = np.fft.fft(A.masks * x, norm="ortho")
            assert np.linalg.norm(A.forward(x) - expected) < bound * np.linalg.norm(expected)
    """
    done = python(textwrap.dedent(code))
    assert done.returncode == 0, done.stderr
