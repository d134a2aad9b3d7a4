"""Writes `api.md` from the docstrings of the public names. `make api` runs it, and a test holds the page to it."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
MODULES = ("facenet3d", *(f"facenet3d.{name}" for name in ("ops", "stages", "models", "data", "training")))


#: These have a docstring, and yet are not for users.
_INTERNAL = {
    "Pipeline": {"settings", "stages", "backend", "sizer", "clock", "checked", "identity_key", "computing"},
    "MeshBatch": {"corner_rows", "area_rows", "all_corners", "select"},
    "Known": {"of"},
    "DeformableLandmarks": {"start"},
    "GridAsymmetry": {"samples"},
    "MirrorPlane": {"of_points"},
    "LandmarkPlane": {"of_points"},
    "MonotoneRankNet": {"prepare", "load_state_dict", "typical"},
    "LinearRegression": {"learn"},
}


class _Plain(ast.NodeTransformer):
    """`Float[Tensor, "B 3"]` becomes `Tensor[B 3]`, and a type with a range the type alone."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        kind = ast.unparse(node.value)
        if kind in ("Float", "Int", "Bool"):
            return ast.Name(f"{'Tensor' if kind == 'Float' else kind + 'Tensor'}[{node.slice.elts[1].value.strip()}]")
        return self.visit(node.slice.elts[0]) if kind == "Annotated" else self.generic_visit(node)


def _text(node: ast.AST) -> str:
    return ast.unparse(_Plain().visit(node))


def _signature(name: str, function: ast.FunctionDef) -> str:
    function.args.args = [each for each in function.args.args if each.arg not in ("self", "cls")]
    returned = _text(function.returns).strip("'") if function.returns else "None"
    return f"{name}({_text(function.args)})" + f" -> {returned}" * (returned != "None")


def _members(definition: ast.ClassDef, lines: list[str]) -> Iterator[str]:
    """Its fields, with the `#:` comments above them, and its documented methods."""
    for node in definition.body:
        if (getattr(node, "name", None) or getattr(getattr(node, "target", None), "id", "")) in _INTERNAL.get(
            definition.name, ()
        ):
            continue
        if isinstance(node, ast.AnnAssign):
            above = lines[node.lineno - 2].strip()
            default = f" = {_text(node.value)}" if node.value and "field(" not in _text(node.value) else ""
            note = above.removeprefix("#:") if above.startswith("#:") else ""
            yield f"- `{_text(node.target)}: {_text(node.annotation).strip(chr(39))}{default}`{note}"
        elif isinstance(node, ast.FunctionDef):
            is_protocol = node.name == "__call__" and any(_text(base) == "Protocol" for base in definition.bases)
            words = " ".join((ast.get_docstring(node) or "").split())
            if is_protocol or (words and (node.name == "__call__" or not node.name.startswith("_"))):
                is_property = any("property" in _text(each) for each in node.decorator_list)
                yield f"- `{node.name if is_property else _signature(node.name, node)}` {words}".rstrip()


def _entry(name: str, value: object) -> Iterator[str]:
    yield f"### {name}\n"
    if not callable(value):
        yield ", ".join(f"`{each}`" for each in value) + "\n"
        return
    source = textwrap.dedent(inspect.getsource(value))
    (definition,) = ast.parse(source).body
    if not (words := ast.get_docstring(definition)):
        raise ValueError(f"{name} has no docstring")
    if isinstance(definition, ast.FunctionDef):
        yield f"`{_signature(name, definition)}`\n\n{words}\n"
        return
    for node in definition.body:
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            yield f"`{_signature(name, node)}`\n"
    bases = [_text(base) for base in definition.bases]
    yield words + (f" Base: `{bases[0]}`." if bases and not bases[0].startswith("_") else "") + "\n"
    if members := list(_members(definition, source.splitlines())):
        yield "\n".join(members) + "\n"


def reference() -> str:
    parts = [
        "# API reference\n",
        "`make api` writes this page from the docstrings. [Conventions](conventions.md) explains the frames and the "
        "letters\nof the shapes, and [your own methods](extending.md) shows these names at work.\n",
    ]
    for module in map(import_module, MODULES):
        parts += [f"## {module.__name__}\n", f"{inspect.getdoc(module)}\n"]
        parts += [line for name in module.__all__ for line in _entry(name, getattr(module, name))]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
