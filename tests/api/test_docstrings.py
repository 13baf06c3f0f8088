import ast
import inspect
import re
import textwrap

import pytest

import fedpact
from fedpact import evolution, market, mechanisms, privacy, workers


def functions(*modules):
    found = (getattr(module, name) for module in modules for name in module.__all__)
    return [pytest.param(f, id=f.__name__) for f in found if inspect.isfunction(inspect.unwrap(f))]


ON_ARRAYS = functions(evolution, market, mechanisms, privacy, workers)


def section(function, title):
    found = re.search(rf"^{title}:\n((?:(?: .*)?\n)*)", inspect.getdoc(function) + "\n", re.MULTILINE)
    assert found, f"{function.__name__} has no {title}"
    return textwrap.dedent(found[1])


@pytest.mark.parametrize("function", functions(fedpact) + ON_ARRAYS)
def test_every_argument_is_explained(function):
    assert re.findall(r"^(\w+): \S", section(function, "Args"), re.MULTILINE) == [
        *inspect.signature(function).parameters
    ]


@pytest.mark.parametrize("function", functions(fedpact))
def test_the_example_fits_the_signatures_and_the_result(function):
    nodes = list(ast.walk(ast.parse(section(function, "Example"))))

    def called(node):
        """The public function that `node` is a call of."""
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[0] == "fedpact":
            return getattr(fedpact, node.func.attr)

    assert function in map(called, nodes)
    named = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    for node in nodes:
        if called(node):
            inspect.signature(called(node)).bind(*node.args, **{word.arg: word for word in node.keywords})
        if isinstance(node, ast.Attribute) and (maker := called(named.get(ast.unparse(node.value), node.value))):
            result = inspect.signature(maker).return_annotation
            if hasattr(result, "model_fields"):
                assert node.attr in {*result.model_fields, *dir(result)}


@pytest.mark.parametrize("function", ON_ARRAYS)
def test_the_example_runs(function):
    example = section(function, "Example")
    assert f"{function.__name__}(" in example
    exec(example, {"fedpact": fedpact})
