"""With this folder on PYTHONPATH, a process and its children find no PyTorch, as if it were not installed."""

from importlib.machinery import PathFinder

_find_spec, _find_distributions = PathFinder.find_spec, PathFinder.find_distributions


def find_spec(name, path=None, target=None):
    return None if name == "torch" else _find_spec(name, path, target)


def find_distributions(*context):
    return () if context and context[0].name == "torch" else _find_distributions(*context)


PathFinder.find_spec, PathFinder.find_distributions = find_spec, find_distributions
