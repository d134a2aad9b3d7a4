"""Digests of code and of objects, which tell whether a stored result or example still holds."""

import ast
import hashlib
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType

import numpy as np
import torch

_DEEPEST = 12


@lru_cache(maxsize=1024)
def _imports(source: bytes, package: str) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, [parent, node.module]))
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return names


def code_digest(module: str) -> str:
    """Of a module's file, and of the files of its own package or folder that it imports, directly or not."""
    if not (file := getattr(sys.modules.get(module), "__file__", None)) or not file.endswith(".py"):
        return module
    root, package = Path(file).parents[module.count(".") + file.endswith("__init__.py")], module.partition(".")[0]
    is_installed, is_users = root.name in ("site-packages", "dist-packages"), not is_library_code(module)
    sources, waiting = {}, [Path(file)]
    while waiting:
        if (path := waiting.pop()) in sources or not path.is_file():
            continue
        sources[path] = path.read_bytes()
        for name in filter(None, _imports(sources[path], ".".join(path.parent.relative_to(root).parts))):
            if name.partition(".")[0] == package or not (is_installed or is_library_code(name)):
                stem = root.joinpath(*name.split("."))
                waiting += [stem.with_suffix(".py"), *[stem / "__init__.py"] * is_users]
    return hashlib.sha256(b"".join(sources[path] for path in sorted(sources))).hexdigest()


def is_library_code(module: str) -> bool:
    """Ours, or that of Python or of a library that we need, which a user does not edit."""
    libraries = {"facenet3d", "torch", "torchvision", "numpy", "scipy", *sys.stdlib_module_names}
    return module.partition(".")[0] in libraries


def _definition(defined: type | FunctionType, depth: int) -> Iterator[object]:
    yield defined.__qualname__
    if is_library_code(defined.__module__):
        return
    # A notebook has no file, so the compiled code counts too.
    if defined.__module__ != "__main__":
        yield code_digest(defined.__module__)
    elif isinstance(defined, type):
        yield from _contents({k: v for k, v in vars(defined).items() if k == "__call__" or k[:2] != "__"}, depth)
    if isinstance(defined, FunctionType):
        closure = [cell.cell_contents for cell in defined.__closure__ or ()]
        yield from _contents([defined.__code__ if defined.__module__ == "__main__" else None, closure], depth)


def _contents(value: object, depth: int) -> Iterator[object]:
    if depth > _DEEPEST:
        return
    if value is None or isinstance(value, str | bytes | int | float | Path | range):
        yield value
    elif isinstance(value, torch.Tensor):
        yield from _contents(value.detach().cpu().double().numpy(), depth)
    elif isinstance(value, np.ndarray):
        yield value.shape, hashlib.sha256(value.tobytes()).digest()
    elif isinstance(value, type | FunctionType):
        yield from _definition(value, depth + 1)
    else:
        if isinstance(value, Mapping):
            parts = [part for item in value.items() for part in item]
        elif isinstance(value, list | tuple):
            parts = list(value)
        elif isinstance(value, set | frozenset):
            parts = sorted(map(repr, value))
        elif isinstance(value, partial):
            parts = [value.func, value.args, value.keywords]
        elif isinstance(value, MethodType):
            parts = [value.__func__, value.__self__]
        elif isinstance(value, CodeType):
            parts = [value.co_code, value.co_consts, value.co_names]
        else:  # An object may say itself what matters of it.
            parts = [type(value), getattr(value, "identity_key", None) or getattr(value, "__dict__", None)]
        yield len(parts)
        for part in parts:
            yield from _contents(part, depth + 1)


def fingerprint(*values: object) -> str:
    """Of the values' numbers and text, and of the code of any class or function of the user's own among them."""
    return hashlib.sha256(repr(list(_contents(values, 0))).encode()).hexdigest()[:16]
