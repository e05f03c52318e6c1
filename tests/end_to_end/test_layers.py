"""Imports run one way, and a small request loads little."""

import ast

from processes import ROOT, create_sample_database, run_successfully, start_python, wait_for_exit


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def importers(*modules):
    """The parts of the package that import any of these modules."""
    return {
        path.relative_to(ROOT / "recduck").parts[0]
        for path in (ROOT / "recduck").rglob("*.py")
        for name in imports(path)
        if any(f"{name}.".startswith(f"{module}.") for module in modules)
    }


def loaded_by(script, *arguments):
    with start_python("-c", f"import sys; {script}; print(*sys.modules)", *arguments) as child:
        ended = wait_for_exit(child)
    assert ended.code == 0, ended.err
    return set(ended.out.splitlines()[-1].split())


def test_only_the_commands_import_typer_or_rich():
    assert importers("typer", "rich", "recduck.commands") == {"commands"}


# Each part may import only those after it.
LAYERS = [
    {"commands"},
    {"serving", "spark"},
    {"database.py"},
    {"fitting"},
    {"evaluation"},
    {"recommending"},
    {"models"},
    {"loading"},
    {"user_sql.py"},
    {"export.py"},
    {"store"},
    {"engine"},
]


def test_imports_run_one_way():
    for depth, layer in enumerate(LAYERS):
        allowed = set().union(*LAYERS[: depth + 1], {"__init__.py"})
        assert importers(*(f"recduck.{part.removesuffix('.py')}" for part in layer)) <= allowed, layer


def test_the_engine_knows_no_duckdb_and_alone_compiles():
    assert "engine" not in importers("duckdb", "recduck.runtime", "recduck.results")
    assert importers("numba", "llvmlite") == {"engine"}


def test_only_the_spark_package_imports_pyspark():
    assert importers("pyspark", "recduck.spark") == {"spark"}


def test_without_pyspark_the_extra_is_named():
    with start_python("-c", "import sys; sys.modules['pyspark'] = None; import recduck.spark") as child:
        assert "ImportError: recduck.spark needs pyspark; install the extra recduck[spark]" in wait_for_exit(child).err


def test_importing_the_library_loads_only_duckdb():
    loaded = loaded_by("from recduck import connect")
    assert "duckdb" in loaded
    assert not loaded & {"typer", "rich", "numba", "numpy", "chardet", "matplotlib", "pandas", "pyspark"}


def test_one_recommendation_loads_neither_numba_nor_numpy(tmp_path):
    script = "from recduck.commands.main import run_command; assert run_command(sys.argv[1:]) == 0"
    loaded = loaded_by(script, "recommend", 1, "--db", create_sample_database(tmp_path))
    assert not loaded & {"numba", "numpy", "pandas"}


def test_nor_does_a_shelf(tmp_path):
    run_successfully("load", ROOT / "data" / "shop", "--trait-col", "country", "--db", file := tmp_path / "shop.duckdb")
    asked = [
        "bought-together TEA1 --variety 0.5 -n 2",
        "recommend C002 --again",
        "recommend --new-user --trait country=UK",
    ]
    script = "from recduck.commands.main import run_command; "
    script += "assert not any(run_command([*line.split(), '--db', sys.argv[1]]) for line in sys.argv[2:])"
    assert not loaded_by(script, file, *asked) & {"numba", "numpy", "pandas"}
