import ast
import json
import runpy
import subprocess
import sys
import tomllib
from collections import Counter

import jsonschema
import pytest
from helpers import EXAMPLES, HOSTILE, ROOT, cli, small

import fedpact

SOURCE = ROOT / "src/fedpact"


def test_no_class_name_is_used_twice_and_what_others_call_is_explained():
    trees = {path: ast.parse(path.read_text(encoding="utf-8")) for path in SOURCE.rglob("*.py")}
    tops = [(path, node) for path, tree in trees.items() for node in tree.body]
    classes = Counter(node.name for _, node in tops if isinstance(node, ast.ClassDef) and node.name[0] != "_")
    assert [name for name, count in classes.items() if count > 1] == []
    imported = {
        alias.name
        for tree in trees.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    wanted = [
        node
        for _, node in tops
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name in {*classes, *imported}
    ]
    assert [node.name for node in wanted if not ast.get_docstring(node)] == []


def test_the_reference_and_the_schema_are_current():
    for path, text in runpy.run_path(ROOT / "tools/reference.py")["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run: python tools/reference.py"


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(cli("schema").stdout)
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    return kind(schema)


@pytest.mark.parametrize(
    "path", [*sorted(EXAMPLES.glob("*.toml")), *sorted(SOURCE.glob("starters/*.toml"))], ids=lambda p: p.name
)
def test_the_schema_takes_the_examples_and_refuses_a_slip(validator, path):
    data = tomllib.loads(path.read_text(encoding="utf-8"))
    validator.validate(data)
    with pytest.raises(jsonschema.ValidationError):
        validator.validate(data | {"training": {"rounds": 0}})


@pytest.mark.slow
def test_shell_completion(monkeypatch):
    for key, value in {"_FEDPACT_COMPLETE": "complete_bash", "COMP_WORDS": "fedpact ve", "COMP_CWORD": "1"}.items():
        monkeypatch.setenv(key, value)
    assert subprocess.run([sys.executable, "-m", "fedpact"], capture_output=True, text=True).stdout.split() == [
        "verify"
    ]


@pytest.mark.slow
def test_help_is_plain_text():
    shown = subprocess.check_output([sys.executable, "-m", "fedpact", "check", "--help"], text=True)
    assert "Your data file.  [required]" in shown


@pytest.mark.slow
def test_results_are_tables(tmp_path):
    scenario = small(names=HOSTILE)
    plan, run = fedpact.plan(scenario), fedpact.run(scenario, tmp_path)
    assert plan.to_frame().name.tolist() == run.to_frame().name.tolist() == HOSTILE
    assert run.to_frame().amount.sum() == pytest.approx(run.paid)
    assert "&lt;b&gt;R&amp;D" in run._repr_html_()
    game = EXAMPLES / "privacy.toml"
    assert fedpact.plan(game).to_frame().sigma.tolist() == [0.2, 0.5, 1]
    assert fedpact.evolve(game, draws=20).to_frame().stable.any()
    assert fedpact.design(game, max_noise=0.6).to_frame().pool_scale.min() >= 0
    assert fedpact.verify(tmp_path).to_frame().ok.all()


def test_the_citation_has_this_version():
    assert f"\nversion: {fedpact.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
