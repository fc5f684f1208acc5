import ast
import subprocess
import sys
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import version
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "lambdalab"
# A part may import only from the layers before its own.
LAYERS = [
    {"aws", "support"},
    {"io"},
    {"model"},
    {"templates"},
    {"scenario_file"},
    {"engine", "theory", "local", "patching"},
    {"logs", "simulation"},
    {"collect"},
    {"observations", "evidence", "examples"},
    {"advice", "fitting"},
    {"lab"},
    {"plot"},
    {"report"},
    {"worksheets"},
    {"cli"},
]
LAYER = {part: level for level, parts in enumerate(LAYERS) for part in parts}
SOURCES = {path.relative_to(PACKAGE.parent): path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}
HEAVY = {"numpy", "pandas", "pydantic", "numba", "matplotlib", "scipy", "pyarrow", "joblib", "seaborn"}


def imported(source, package):
    """The dotted names that a module of `package` imports, at its top or inside a function."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return names


def circle(sources):
    """Files that import each other in a circle, if any do. `sources` holds their text by path."""
    modules = {".".join(path.with_suffix("").parts).removesuffix(".__init__"): path for path in sources}
    graph = {}
    for module, path in modules.items():
        names = imported(sources[path], ".".join(path.parent.parts))
        graph[module] = {name if name in modules else name.rpartition(".")[0] for name in names}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return set(error.args[1])
    return set()


def wrong_way(source, package):
    """What a module of `package` imports from its own layer or above."""
    names = imported(source, package)
    own = package.split(".")[1]
    parts = {[*name.split("."), ""][1] for name in names if name.split(".")[0] == "lambdalab"} - {own}
    # The top level reaches every part, so only the worksheets and the command line may use it.
    return {part or "lambdalab" for part in parts if LAYER.get(part, LAYER["report"]) >= LAYER[own]}


def test_imports_run_one_way():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYER)
    faults = {
        str(path.relative_to(PACKAGE)): found
        for path in PACKAGE.glob("*/**/*.py")
        if (found := wrong_way(path.read_text(encoding="utf-8"), ".".join(path.relative_to(PACKAGE.parent).parts[:-1])))
    }
    assert faults == {}


def test_a_wrong_import_is_found():
    source = "import lambdalab.aws.limits\nimport lambdalab as ll\nfrom .. import plot\ndef f(): import lambdalab.logs"
    assert wrong_way(source, "lambdalab.engine") == {"lambdalab", "plot", "logs"}


def test_no_files_import_each_other_in_a_circle():
    assert circle(SOURCES) == set()


def test_a_circle_is_found():
    sources = {"p/a.py": "from p.b import x", "p/b.py": "def f(): from . import c", "p/c.py": "import p.a"}
    assert circle({Path(path): text for path, text in sources.items()}) == {"p.a", "p.b", "p.c"}


def test_a_class_name_means_one_thing():
    classes = (node for source in SOURCES.values() for node in ast.parse(source).body if isinstance(node, ast.ClassDef))
    assert [name for name, count in Counter(node.name for node in classes).items() if count > 1] == []


def run(code):
    """What the code prints, and the packages that it loads, in a new process."""
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    done = subprocess.run([sys.executable, "-c", f"{listing}\n{code}"], capture_output=True, text=True, check=True)
    return done.stdout, {name.partition(".")[0] for name in done.stderr.split()}


def command(*words):
    return run(f"from lambdalab.cli import main; sys.argv[1:] = {list(map(str, words))}; main()")


def test_importing_and_listing_names_load_nothing_heavy():
    printed, loaded = run("import lambdalab; print(dir(lambdalab))")
    assert "'simulate'" in printed
    assert loaded & HEAVY == set()


def test_help_loads_nothing_heavy():
    printed, loaded = command("--help")
    assert "simulate" in printed
    assert loaded & HEAVY == set()


def test_version():
    assert command("--version")[0] == f"lambdalab {version('lambdalab')}\n"


def test_simulate_loads_no_plots(tmp_path):
    file = tmp_path / "one.toml"
    file.write_text('[functions.api]\nduration_s = 1\ntraffic = { kind = "burst", size = 1 }')
    printed, loaded = command("simulate", file)
    assert "Cold starts" in printed
    assert "numba" in loaded
    assert loaded & {"matplotlib", "seaborn", "pandas"} == set()
