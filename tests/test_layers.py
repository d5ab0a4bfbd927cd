"""Imports point one way, as docs/architecture.md says."""

import ast
import graphlib
from pathlib import Path

import unsquare

PACKAGE = Path(unsquare.__file__).parent
# Each part may import itself and the rows below. "" is the public face, unsquare/__init__.py.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"experiments", "benchmark"},
    {""},
    {"stacks", "theory", "photos"},
    {"output"},
    {"instruments"},
    {"unknowns"},
    {"optics"},
    {"files", "solvers"},
    {"data", "measurement", "compare"},
    {"operators", "channels", "priors", "preprocess"},
    {"backends"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports(node):
    """What is imported when the code runs, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0, "imports are absolute"
        for alias in node.names:
            if (whole := f"{node.module}.{alias.name}") != "unsquare.__version__":
                yield whole if whole in MODULES or alias.name[0] == "_" else node.module
    elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        yield from imports(ast.Module(node.orelse, []))
    else:
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


GRAPH = {
    module: set(imports(ast.parse(path.read_text("utf-8")))) & MODULES.keys()
    for module, path in MODULES.items()
}


def part_of(module):
    """Private modules and the errors are one part, the core, below all the others."""
    part = (module + ".").split(".")[1]
    return part if part in DEPTH or not (part[0] == "_" or part == "errors") else "core"


def test_no_part_imports_one_above_or_beside_it():
    depth = DEPTH | {"core": len(LAYERS)}
    assert {part_of(module) for module in MODULES} == depth.keys()
    wrong = [
        f"{module} imports {other}"
        for module, others in GRAPH.items()
        for other in others
        if part_of(module) != part_of(other) and depth[part_of(module)] >= depth[part_of(other)]
    ]
    assert not wrong


def test_no_modules_import_each_other():
    assert "unsquare.files.stored" in GRAPH["unsquare.files.npy"]
    assert set(graphlib.TopologicalSorter(GRAPH).static_order()) == MODULES.keys()


def test_only_the_processors_back_end_imports_the_core():
    users = {module for module, others in GRAPH.items() if "unsquare._core" in others}
    assert users == {"unsquare.backends.cpu"}
