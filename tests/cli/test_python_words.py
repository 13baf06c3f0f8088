"""Below the front ends, the source names functions and arguments, and no command or option."""

import ast
import inspect
import re

import typer
from helpers import ROOT

import fedpact
from fedpact.cli.commands import app
from fedpact.report.rewording import PYTHON_NAME

SOURCE = ROOT / "src/fedpact"
COMMANDS = typer.main.get_command(app).commands


def texts(*patterns, without=()):
    paths = sorted(path.relative_to(SOURCE) for pattern in patterns for path in SOURCE.rglob(pattern))
    return {path: (SOURCE / path).read_text(encoding="utf-8") for path in paths if path.parts[0] not in without}


def test_only_the_front_ends_name_a_command_or_an_option():
    options = {word for c in COMMANDS.values() for p in c.params for word in p.opts if word.startswith("--")}
    named = re.compile(rf"fedpact ({'|'.join(COMMANDS)})\b|(?<![\w-])({'|'.join(options)})(?![\w-])|--\{{")
    below = texts("*.py", "*.jinja", "*.html", "*.js", without=("api", "cli", "console"))
    assert [f"{path}: {found[0]}" for path, text in below.items() for found in named.finditer(text)] == []


def test_messages_name_real_functions_and_arguments():
    functions = {name for name in fedpact.__all__ if inspect.isfunction(getattr(fedpact, name))}
    arguments = {word for name in functions for word in inspect.signature(getattr(fedpact, name)).parameters}
    named = []
    for path, text in texts("*.py").items():
        if PYTHON_NAME.search(text):
            nodes = list(ast.walk(ast.parse(text)))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            strings = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
            named += [(path, found) for string in strings for found in PYTHON_NAME.finditer(str(string))]
    assert named
    unknown = [(p, m[0]) for p, m in named if m["function"] not in functions and m["argument"] not in arguments]
    assert unknown == []
