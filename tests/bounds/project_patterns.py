"""Finds every regular expression in the project's source, and the methods that it is used by."""

import ast
import importlib
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import webcrawl

PACKAGE = Path(webcrawl.__file__).parent
_FUNCTIONS = {"compile", "match", "fullmatch", "search", "findall", "finditer", "split", "sub"}
#: Any other use may go through the whole text, as `finditer` does.
_STOP_EARLY = {"match", "fullmatch", "search"}


class Use(NamedTuple):
    module: str
    line: int
    #: None if it is built from a function's own variables.
    pattern: re.Pattern | None
    method: str


def find_uses():
    calls, readers = [], defaultdict(list)
    for module, path in _modules():
        for parent in ast.walk(ast.parse(path.read_text())):
            for node in ast.iter_child_nodes(parent):
                if _takes_pattern(node):
                    calls.append((module, node, parent))
                elif name := _name_read(node):
                    readers[_qualified(module, name)].append(getattr(parent, "attr", ""))
    for module, call, parent in calls:
        match call.func.attr, parent:
            case "compile", ast.Assign([ast.Name(name)]):
                methods = readers[_qualified(module, name)]
            case "compile", _:
                methods = [getattr(parent, "attr", "")]
            case function, _:
                methods = [function]
        for method in sorted({m if m in _STOP_EARLY else "finditer" for m in methods}):
            yield Use(module, call.lineno, _evaluate(module, call), method)


def _modules():
    for folder in PACKAGE, PACKAGE / "spiders", PACKAGE / "pipelines":  # the last two are links
        for path in sorted(folder.rglob("*.py")):
            parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
            if "testing" not in parts:
                yield ".".join(parts).removesuffix(".__init__"), path


def _takes_pattern(node):
    match node:
        case ast.Call(ast.Attribute(ast.Name("re" | "regex"), function)):
            return function in _FUNCTIONS or function == "subn"
        case ast.ImportFrom("re" | "regex"):
            raise AssertionError("import the module whole, or its patterns will not be found")
    return False


def _evaluate(module, call):
    """What the call would compile, in its module's namespace."""
    positional = {"compile": 1, "split": 3, "sub": 4, "subn": 4}.get(call.func.attr, 2)
    flags = call.args[positional:] + [k.value for k in call.keywords if k.arg == "flags"]
    arguments = ", ".join(map(ast.unparse, [call.args[0], *flags]))
    try:
        return eval(
            f"{call.func.value.id}.compile({arguments})", vars(importlib.import_module(module))
        )
    except NameError:
        return None


def _name_read(node):
    match node:
        case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()):
            return name
    return None


def _qualified(module, name):
    return f"{module}.{name}" if name.startswith("_") else name
