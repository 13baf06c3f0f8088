import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from helpers import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
PACKAGE = ROOT / "src/fedpact"
# The parts of the package that may import an extra's libraries.
EXTRA_OF = {"flower": "flwr", "parallel.py": "dask", "features": "timm", "exports": "onnx", "owner": "sql"}
EXTRA_OF |= dict.fromkeys(("standing", "hub", "node"), "flwr")
# The layer contracts say which parts of these.
EXTRA_OF |= dict.fromkeys(("algorithms", "forecast", "models", "privacy", "user_code.py", "workers"), "torch")


@pytest.mark.slow
def test_a_built_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("*.egg-info", "__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    install = [
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        "site",
        source,
    ]
    subprocess.run([sys.executable, "-m", *install], cwd=tmp_path, check=True)
    assert (tmp_path / "site/fedpact/py.typed").exists()

    code = "import fedpact, fedpact.cli; assert '/site/' in fedpact.__file__; fedpact.cli.main()"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output([sys.executable, "-c", code, "demo", "--json"], cwd=tmp_path, env=environment)
    assert json.loads(output)["accuracy"] >= 0.88


def distributions(requirements):
    """The names in these requirements, in the form in which PyPI compares them."""
    return {re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", line)[0]).lower() for line in requirements}


def imported_libraries(path):
    """The top-level modules that a file imports anywhere, but for the standard library and fedpact."""
    modules = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"fedpact"}


def test_every_imported_library_is_declared():
    providers = packages_distributions()
    undeclared = []
    for path in sorted(PACKAGE.rglob("*.py")):
        name = path.relative_to(PACKAGE)
        extra = EXTRA_OF.get(name.parts[0])
        declared = distributions(PROJECT["dependencies"] + EXTRAS.get(extra, []))
        for module in sorted(imported_libraries(path)):
            if not distributions(providers.get(module, [module])) & declared:
                undeclared.append(f"{name} imports {module}")
    assert undeclared == []


def test_every_dependency_is_pinned_for_make():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pinned = distributions(line for line in lines if "==" in line)
    for requirements in (PROJECT["dependencies"], *EXTRAS.values()):
        assert distributions(requirements) <= pinned
