import json
import os
import shutil
import subprocess
import sys
import tomllib

from helpers import ROOT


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


def test_every_dependency_is_pinned_for_make():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pinned = {line.split("==")[0].lower() for line in (ROOT / "constraints.txt").read_text().splitlines()}
    wanted = [
        *project["dependencies"],
        *(name for extra in project["optional-dependencies"].values() for name in extra),
    ]
    assert {name.split(">")[0].split("[")[0] for name in wanted} <= pinned
