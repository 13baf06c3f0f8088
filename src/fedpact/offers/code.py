"""The source of a publisher's model and loss: gathered for an offer, and run from its bytes by an owner."""

import ast
import builtins
import hashlib
import importlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from fedpact.errors import InputError
from fedpact.features.extractor import Sha256
from fedpact.records import Record
from fedpact.tables import read_bytes
from fedpact.user_code import function_in

_Reference = Annotated[str, Field(pattern=r"^[\w-]+(\.[\w-]+)*:\w+$", max_length=200)]
_FileName = Annotated[str, Field(pattern=r"^([\w-]+/)*[\w-]+\.py$", max_length=200)]


class Code(Record):
    """The functions that owners must run, as `module:name`, and the hash of each file that they are made of."""

    model: _Reference | None
    loss: _Reference | None
    files: Annotated[dict[_FileName, Sha256], Field(min_length=1, max_length=200)]

    @model_validator(mode="after")
    def _names_only_its_files(self) -> Self:
        for reference in filter(None, (self.model, self.loss)):
            if not self.files.keys() & _files_of(reference.partition(":")[0]):
                raise ValueError(f"{reference} is in none of the files that it pins")
        return self

    @property
    def sha256(self) -> str:
        """Of all of it, so to accept one function of a file is not to accept another."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    def read_from(self, folder: Path, mend: str) -> dict[str, bytes]:
        """Its files in `folder`, each read once and held against its hash."""
        sources = {}
        for name, pinned in self.files.items():
            if not (folder / name).is_file():
                raise InputError(f"{folder / name} is missing, and the offer pins it. {mend}")
            sources[name] = read_bytes(folder / name)
            if hashlib.sha256(sources[name]).hexdigest() != pinned:
                raise InputError(f"{folder / name} is not the file that the offer pins. {mend}")
        return sources


def _files_of(module: str) -> tuple[str, str]:
    stem = module.replace(".", "/")
    return f"{stem}/__init__.py", f"{stem}.py"


def gathered(given: Any, key: str, folder: Path) -> tuple[str, dict[str, bytes]]:
    """A model's or a loss's reference, and its source with that of the modules beside it which it imports.

    Args:
        given: What the scenario has under `key`: `module:name`, or an object.
        key: For messages.
        folder: The scenario's.
    """
    mend = f'Write a file beside the scenario with a function that gives it, and set {key} = "my_module:function".'
    module, name, file = _origin(given, folder)
    if file is None or not file.is_file() or file.suffix != ".py":
        raise InputError(f"{key} has no source file of its own, so owners could neither read nor run it. {mend}")
    libraries = (Path(sysconfig.get_path(kind)).resolve() for kind in ("stdlib", "purelib", "platlib"))
    if "site-packages" in file.parts or any(map(file.resolve().is_relative_to, libraries)):
        raise InputError(f"{key} is installed code, and an offer can name only files that it brings. {mend}")
    root = file.absolute().parents[module.count(".") + (file.name == "__init__.py")]
    sources, waiting = dict[str, bytes](), [module]
    while waiting:
        parts = waiting.pop().split(".")
        for found in (found for end in range(len(parts)) for found in _files_of(".".join(parts[: end + 1]))):
            if found not in sources and (root / found).is_file():
                sources[found] = read_bytes(root / found)
                waiting += _imported(root / found, sources[found], package=found.split("/")[:-1])
    return f"{module}:{name}", sources


def _origin(given: Any, folder: Path) -> tuple[str, str, Path | None]:
    """Its module, its name there, and that module's file."""
    if isinstance(given, str):
        module, _, name = given.partition(":")
        module = module.removesuffix(".py").replace("/", ".")
        if (beside := folder / _files_of(module)[1]).is_file():
            return module, name, beside
        if (beside := folder / _files_of(module)[0]).is_file():
            return module, name, beside
        spec = importlib.util.find_spec(module)
        return module, name, Path(spec.origin) if spec and spec.origin else None
    home, name = inspect.getmodule(given), getattr(given, "__qualname__", "")
    # To import the script that makes the offer would run all of it again, on each owner's machine.
    if home is None or home.__name__ == "__main__" or getattr(home, name, None) is not given:
        return "", "", None
    return home.__name__, name, Path(getattr(home, "__file__", None) or "")


def _imported(file: Path, source: bytes, package: list[str]) -> Iterator[str]:
    """Each name that its import statements could take for a module, outside Python's own library."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file} is not valid Python ({error}). Mend it.") from error
    for node in nodes:
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            names = [".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names]
        yield from (name for name in names if name.partition(".")[0] not in sys.stdlib_module_names)


def function_from(code: Code, sources: Mapping[str, bytes], reference: str, folder: Path) -> Any:
    """Run the module of `reference` from `sources`, and give its function. `folder` is only named in tracebacks."""
    package, (module, _, name) = f"_fedpact_pinned_{code.sha256}", reference.partition(":")
    if package not in sys.modules:
        sys.meta_path.insert(0, _PinnedImporter(package, sources, folder))
    try:
        found = importlib.import_module(f"{package}.{module}")
    except Exception as error:
        raise InputError(
            f"The publisher's {reference} cannot be imported: {error!r}. Install what it needs, or tell the publisher."
        ) from error
    return function_in(found, module, name)


class _PinnedImporter:
    """Serves `sources` as the modules of one `package`, so that no file is opened and no installed module is hidden."""

    def __init__(self, package: str, sources: Mapping[str, bytes], folder: Path) -> None:
        self._package, self._sources, self._folder = package, sources, folder
        self._outermost = {name.partition("/")[0].removesuffix(".py") for name in sources}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        if package != self._package:
            return None
        file = next((file for file in _files_of(module) if file in self._sources), None)
        is_package = not module or any(name.startswith(module.replace(".", "/") + "/") for name in self._sources)
        loader: Any = self
        return ModuleSpec(name, loader, loader_state=file, is_package=is_package) if file or is_package else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ and (file := module.__spec__.loader_state):
            module.__file__ = str(self._folder / file)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            exec(compile(self._sources[file], module.__file__, "exec", dont_inherit=True), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        """Their `import` statement, by which a pinned module is found before any other of its name."""
        outermost = name.partition(".")[0]
        if level or outermost not in self._outermost:
            return builtins.__import__(name, globals, locals, fromlist, level)
        found = builtins.__import__(f"{self._package}.{name}", fromlist=fromlist)
        return found if fromlist else sys.modules[f"{self._package}.{outermost}"]
