"""Adds a call to each Python function or line that --progress names, as its file is compiled.

It runs inside the profiled interpreter, so it imports only what that has loaded already, or has built in.
"""

import _ast
import builtins
import sys
from _frozen_importlib_external import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType

VISIT = "__rocprofsys_visit__"
FUNCTIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef)


def is_installed(path: str) -> bool:
    """Whether a file is of the standard library or of a package."""
    return any(part in path for part in ("/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3."))


def names_in(code: "CodeType") -> "Iterator[str]":
    """The names of all functions in some code."""
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            yield constant.co_name
            yield from names_in(constant)


def is_preamble(statement: _ast.stmt) -> bool:
    """Whether nothing may come before a statement, as with a docstring."""
    if isinstance(statement, _ast.ImportFrom):
        return statement.module == "__future__"
    return isinstance(statement, _ast.Expr) and isinstance(statement.value, _ast.Constant)


class Place:
    """`file.py:line`, or the end of a function's dotted name. One with no dot is sought in the user's files alone."""

    def __init__(self, label: bytes) -> None:
        self.label = label
        text = label.decode(errors="surrogateescape").removesuffix("()")
        file, _, line = text.rpartition(":")
        self.file = "/" + file.removeprefix("./").lstrip("/")
        self.line = int(line) if line.strip().isdecimal() else None
        self.function = "." + text

    def may_be_in(self, path: str, code: "CodeType") -> bool:
        """Whether a file is worth parsing."""
        if self.line is not None:
            return path.endswith(self.file)
        outer, _, name = self.function.rpartition(".")
        return bool(outer or not is_installed(path)) and name in names_in(code)

    def call(self, beside: _ast.stmt) -> _ast.stmt:
        """A statement that counts a visit, on the line of another."""
        name, label = _ast.Name(VISIT, _ast.Load()), _ast.Constant(self.label)
        call = _ast.Call(name, [label], [])
        statement = _ast.Expr(call)
        for node in name, label, call, statement:
            node.lineno = node.end_lineno = beside.lineno
            node.col_offset = node.end_col_offset = beside.col_offset
        return statement

    def mark(self, node: _ast.AST, name: str) -> bool:
        """Adds the calls to a tree, whose dotted name is given. Returns whether there were any."""
        is_marked = False
        if isinstance(node, (*FUNCTIONS, _ast.ClassDef)):
            name += "." + node.name
        for field in "body", "orelse", "finalbody", "handlers", "cases":
            block = getattr(node, field, [])
            for index, child in enumerate(list(block)):
                if isinstance(child, _ast.stmt) and child.lineno == self.line and not is_preamble(child):
                    block.insert(index, self.call(child))
                    return True
                is_marked |= self.mark(child, name)
        if self.line is None and isinstance(node, FUNCTIONS) and name.endswith(self.function):
            first = int(is_preamble(node.body[0]))
            node.body.insert(first, self.call(node.body[min(first, len(node.body) - 1)]))
            return True
        return is_marked


class Marker:
    """Compiles the files that have a place."""

    def __init__(self, labels: bytes, found: "Callable[[bytes], object]") -> None:
        self.places = [Place(label) for label in labels.split(b"\0")]
        self.found = found

    def marked(self, code: "CodeType", path: str) -> "CodeType":
        """The code of a file with its calls, or the same code if it has no place."""
        places = [place for place in self.places if place.may_be_in(path, code)]
        if not places:
            return code
        with open(path, "rb") as file:
            tree = compile(file.read(), path, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
        assert isinstance(tree, _ast.Module)
        module = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        places = [place for place in places if place.mark(tree, "." + module)]
        for place in places:
            self.found(place.label)
        result: CodeType = compile(tree, path, "exec", dont_inherit=True) if places else code
        return result

    def watch_imports(self) -> None:
        """Marks modules once they are compiled, so that no cache of bytecode keeps a call."""
        get_code = SourceFileLoader.get_code

        def get_marked_code(loader: SourceFileLoader, fullname: str) -> "CodeType | None":
            code = get_code(loader, fullname)
            return code and self.marked(code, loader.path)

        setattr(SourceFileLoader, "get_code", get_marked_code)  # noqa: B010

    def watch_scripts(self) -> None:
        """Marks the main script where a child of multiprocessing runs it again."""
        import runpy  # noqa: PLC0415

        get_code = vars(runpy)["_get_code_from_file"]

        def get_marked_code(*arguments: str) -> object:
            result = get_code(*arguments)
            if isinstance(result, tuple):
                return self.marked(result[0], arguments[-1]), *result[1:]
            return self.marked(result, arguments[-1])

        vars(runpy)["_get_code_from_file"] = get_marked_code

    def script(self, path: str) -> "CodeType | None":
        """The main script, ready to run in `__main__`, if it has a place."""
        if not sys.modules["posix"].stat(path).st_size:
            return None  # A pipe can be read only once.
        with open(path, "rb") as file:
            code = compile(file.read(), path, "exec", dont_inherit=True)
        marked = self.marked(code, path)
        if marked is code:
            return None
        main = vars(sys.modules["__main__"])
        main.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
        return marked


def start(
    labels: bytes,
    visit: "Callable[[bytes], object]",
    found: "Callable[[bytes], object]",
    event: bytes,
    arguments: tuple[str, ...],
) -> "CodeType | None":
    """Takes the audit event that starts the program. Returns any code that must run in place of the main script."""
    setattr(builtins, VISIT, visit)
    marker = Marker(labels, found)
    marker.watch_imports()
    if event == b"cpython.run_command" and "multiprocessing" in arguments[0]:
        marker.watch_scripts()
    return marker.script(arguments[0]) if event == b"cpython.run_file" else None
