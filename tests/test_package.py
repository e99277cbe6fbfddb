import ast
import os
import subprocess
import sys
from pathlib import Path

import popengine as pe

PACKAGE = Path(pe.__file__).parent

LAYERS = """
    __main__ cli pipeline config report synthetic training statistics population matching transfer environment
    models readers execution catalogue kernels selection units simulation columns files fingerprints errors version
""".split()  # noqa: SIM905


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        layer = path.relative_to(PACKAGE).with_suffix("").parts[0]
        for name in imports_of(path):
            if name.startswith("popengine."):
                assert LAYERS.index(name.split(".")[1]) >= LAYERS.index(layer), f"{path} imports {name}"
            assert not name.startswith("sklearn") or layer == "training", path
            assert not name.startswith(("dask", "zarr", "astropy")) or layer != "kernels", path


def test_every_public_name_loads_and_shadows_no_module():
    assert not {path.stem for path in PACKAGE.iterdir()} & set(pe.__all__)
    assert all(getattr(pe, name) is not None for name in pe.__all__)
    assert issubclass(pe.InputError, ValueError)


def test_importing_the_package_or_its_commands_leaves_the_stack_alone():
    check = "import sys, popengine.cli.app; assert not {'numpy', 'dask', 'numba', 'astropy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_kernels_are_right_on_a_generic_cpu(tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = ["kernels", "environment/test_tides.py", "models/test_draws.py", "transfer/test_hosts.py"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    done = subprocess.run(command, env=environment, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
