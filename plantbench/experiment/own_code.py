"""Hashes of the user's code and files that a configuration names, so that changing one makes another run.

Modules are read, not imported: repeating a finished run should not wait for torch.
"""

import ast
import importlib
import inspect
import os
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType
from typing import Any

from plantbench.errors import InputError
from plantbench.files import digest, file_hash
from plantbench.imports import import_from_working_folder

# Their versions are recorded in run.json instead. An upgrade must not orphan a run.
_LIBRARIES = {
    "plantbench", "torch", "torchvision", "torchmetrics", "lightning", "timm", "albumentations", "numpy", "hydra",
    *sys.stdlib_module_names,
}  # fmt: skip
# A callback's files are left out, because they are usually ones that it writes.
_SECTIONS_WITH_INPUT_FILES = ("model", "loss", "optim", "augment", "data")

_seen_in_this_process: dict[str, str] = {}


def own_files(settings: dict[str, Any]) -> dict[str, str]:
    """A hash for each of the user's modules and files in these settings, under a name that a message can use."""
    import_from_working_folder()
    importlib.invalidate_caches()
    hashes, modules = {}, dict[str, str]()
    for section, content in settings.items():
        for key, value in _texts(content):
            if key == "_target_" and value.startswith("__main__.") and not hasattr(sys.modules["__main__"], "__file__"):
                hashes[f"the code of {value}"] = digest(_notebook_code(value.split(".")[1], set()))
            elif key == "_target_":
                _add_module(value, value.partition(".")[0], modules)
            elif section in _SECTIONS_WITH_INPUT_FILES and os.path.isfile(value):  # noqa: PTH113 (any text is safe)
                hashes[f"the file {value}"] = file_hash(Path(value))
    _forget_stale_imports(modules)
    return hashes | {f"the code of {name}": code for name, code in modules.items()}


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _texts(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, key)


def _add_module(dotted_name: str, package: str, hashes: dict[str, str]) -> None:
    """Add the modules along a dotted name, and those of the user's that they import.

    An installed package counts as the user's only if it is `package`, the one that the settings name.
    """
    top = dotted_name.partition(".")[0]
    if top in _LIBRARIES:
        return
    for spec in _specs_along(dotted_name):
        path = Path(spec.origin or "")
        if top != package and _is_installed(path):
            return
        if spec.name in hashes or path.suffix != ".py":
            continue
        try:
            tree = ast.parse(path.read_bytes(), path)
        except SyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from error
        hashes[spec.name] = digest(ast.unparse(tree))  # Comments and layout do not count.
        for imported in _imports(tree, spec.parent or ""):
            _add_module(imported, package, hashes)


def _is_installed(path: Path) -> bool:
    return "site-packages" in path.parts or "dist-packages" in path.parts


def _specs_along(dotted_name: str) -> Iterator[ModuleSpec]:
    """For `a.b.Class`, where `a` and `a.b` are. `importlib.util.find_spec` would import `a`."""
    parts, folders = dotted_name.split("."), None
    if parts[0] == "__main__":
        yield ModuleSpec("__main__", None, origin=getattr(sys.modules["__main__"], "__file__", None))
        return
    for length in range(1, len(parts) + 1):
        name = ".".join(parts[:length])
        # Within a package the last part is enough, and a namespace package then does not ask for its parent module.
        found = (finder.find_spec(parts[length - 1], folders) for finder in _finders(folders))
        spec = next(filter(None, found), None)
        if spec is None:
            return
        folders = list(spec.submodule_search_locations or [])
        yield ModuleSpec(name, None, origin=spec.origin, is_package=bool(folders))
        if not folders:
            return


def _finders(folders: list[str] | None) -> list[Any]:
    return list(sys.meta_path) if folders is None else [importlib.machinery.PathFinder]


def _imports(tree: ast.AST, parent: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = parent.rsplit(".", node.level - 1)[0] if node.level else ""
            yield from (".".join(filter(None, [start, node.module, alias.name])) for alias in node.names)


def _forget_stale_imports(modules: dict[str, str]) -> None:
    """In a notebook, Python would go on using the code from before an edit, and train it under the new identity."""
    edited = [name for name, code in modules.items() if _is_edited_since_import(name, code)]
    _seen_in_this_process.update(modules)
    if edited:  # Every module that imported one of them still holds its old classes, so all are imported anew.
        packages = {name.partition(".")[0] for name in _seen_in_this_process} - {"__main__"}
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in packages and not _is_installed(Path(getattr(module, "__file__", "") or "")):
                del sys.modules[name]


def _is_edited_since_import(name: str, code: str) -> bool:
    if name in _seen_in_this_process:
        return _seen_in_this_process[name] != code
    # The user may have imported it. Python then wrote its bytecode, which is older than any later edit.
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None or not spec.cached or not Path(spec.cached).exists():
        return False
    return Path(spec.origin).stat().st_mtime > Path(spec.cached).stat().st_mtime


def _notebook_code(name: str, seen: set[str]) -> list[Any]:
    """A notebook has no file. Describe one of its names by its bytecode, with that of the names that it uses."""
    value = vars(sys.modules["__main__"]).get(name)
    if name in seen:
        return []
    seen.add(name)
    if isinstance(value, int | float | str | tuple):
        return [repr(value)]
    if getattr(value, "__module__", None) != "__main__":
        return []
    members = [value]
    if isinstance(value, type):
        members = [member for kind in value.__mro__ if kind.__module__ == "__main__" for member in vars(kind).values()]
    description: list[Any] = [member for member in members if isinstance(member, int | float | str)]
    for function in filter(inspect.isfunction, members):
        description += [repr(function.__defaults__), *_bytecode(function.__code__, seen)]
    return description


def _bytecode(code: CodeType, seen: set[str]) -> list[Any]:
    constants = [_bytecode(value, seen) if isinstance(value, CodeType) else repr(value) for value in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants, [_notebook_code(name, seen) for name in code.co_names]]
