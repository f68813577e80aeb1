"""Translate a family's kernels into one Cython module. `setup.py` runs this file.

The kernels are read as text. Annotations become declarations, a NamedTuple becomes a struct, an
array becomes a pointer, and a module's constants are written out where they are used.
"""

import ast
import itertools
import textwrap
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]
LANES = ["Line", "Pair", "Triple", "Quad"]
SCALARS = {"int": "int64_t", "float": "double", "bool": "bint", "None": "void"}
BUILTINS = {"min", "max", "abs", "range", "prange", "sqrt", "cos", "DOUBLE", "LANES", "STRIP_LINES"}
STATEMENTS = (ast.If, ast.While, ast.Return, ast.Expr, ast.Break, ast.Continue)
EXPRESSIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Subscript)
TOKENS = (ast.Attribute, ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context)
HEADER = """\
# cython: language_level=3, cdivision=True, cpow=True, auto_pickle=False, binding=False
from cython.parallel cimport prange
from libc.math cimport cos, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

cdef extern from "Python.h":
    ctypedef struct Py_buffer:
        void* buf
        Py_ssize_t itemsize
    int PyObject_GetBuffer(object, Py_buffer*, int) except -1
    void PyBuffer_Release(Py_buffer*)
    void* PyTuple_GetItem(object, Py_ssize_t) except NULL

cdef void* address(object array, Py_ssize_t itemsize) except? NULL:
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, 0)
    cdef void* start = view.buf
    cdef bint wrong = itemsize != 1 and itemsize != view.itemsize
    PyBuffer_Release(&view)
    if wrong:
        raise TypeError("a kernel got an array of the wrong type")
    return start
"""


def suite(head: str, lines: list[str]) -> str:
    return head + "\n" + textwrap.indent("\n".join(lines), "    ")


def code(text: str) -> ast.Name:
    """Cython that Python's grammar cannot hold."""
    return ast.Name(text)


class Translator(ast.NodeTransformer):
    def __init__(self, real: str) -> None:
        pointers = {"Floats": real, "Singles": "float", "Doubles": "double", "Ints": "int64_t"}
        pointers |= {"Int32s": "int32_t", "Shorts": "uint16_t", "Bytes": "uint8_t"}
        pointers |= {"NDArray[Any]": "void"}
        self.types = SCALARS | {name: f"{kind}*" for name, kind in pointers.items()}
        self.types |= {name: name for name in [*LANES, "Wide", "Lanes"]}
        self.sources: dict[str, tuple[Path, Any]] = {}  # every top-level name, by definition
        self.read_paths: set[Path] = set()
        self.primitives: set[str] = set()
        self.output: dict[str, str] = {}  # a name comes after all that it uses
        self.path, self.locals = PACKAGE, dict[str, str]()

    def refuse(self, node: Any, reason: str) -> SyntaxError:
        return SyntaxError(f"{self.path}:{node.lineno}: {reason}")

    def read(self, path: Path) -> None:
        if path in self.read_paths:
            return
        self.read_paths.add(path)
        for node in ast.parse(path.read_text()).body:
            name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else None
            if isinstance(node, ast.ImportFrom) and str(node.module).startswith(PACKAGE.name):
                self.read(PACKAGE.parent / f"{str(node.module).replace('.', '/')}.py")
            elif name := getattr(node, "name", name):
                self.path = path
                if self.sources.setdefault(name, (path, node))[1] is not node:
                    raise self.refuse(node, f"{name} is also defined in {self.sources[name][0]}")

    def declare_primitives(self) -> str:
        """Cython wants each mix of operand types spelt out. dialect.py lists them."""
        lines = ["enum: DOUBLE, LANES, STRIP_LINES", 'void pause "spin_pause"()']
        lines += ['ctypedef void apart "__attribute__((noinline)) void"']
        lines += [f"cppclass {vector}:\n    pass" for vector in [*LANES, "Wide"]]
        stubs = [node for path, node in self.sources.values() if path.name == "dialect.py"]
        stubs = [s for s in stubs if isinstance(s, ast.FunctionDef) and s.name not in BUILTINS]
        stubs = [s for s in stubs if not isinstance(s.body[-1], ast.Return)]  # not decorators
        self.primitives = {stub.name for stub in stubs}
        signatures = {
            stub.name: [ast.unparse(kind) for kind in (stub.returns, *self.annotations(stub))]
            for stub in stubs
            if stub.name not in ("at", "pause")
        } | {f"operator{symbol}": ["V", "V | float", "V | float"] for symbol in "+-*/"}
        for (name, kinds), vector in itertools.product(signatures.items(), [*LANES, "Wide"]):
            types = self.types | {"V": vector, "Vector": vector}
            choices = [[types[kind] for kind in union.split(" | ")] for union in kinds]
            for result, *operands in itertools.product(*choices):
                if kinds[0] != "V" or vector in operands:
                    lines.append(f"{result} {name}({', '.join(operands)})")
        return suite('cdef extern from "simd.h" nogil:', list(dict.fromkeys(lines)))

    @staticmethod
    def annotations(function: ast.FunctionDef) -> list[Any]:
        return [argument.annotation for argument in function.args.args]

    def c_type(self, annotation: Any, user: ast.AST) -> str:
        name = ast.unparse(annotation) if annotation else "a missing annotation"
        if name not in self.types and isinstance(self.sources.get(name, [0, 0])[1], ast.ClassDef):
            self.need(name)
        if name not in self.types:
            raise self.refuse(user, f"{name} is not a kernel type")
        return self.types[name]

    def need(self, name: str) -> None:
        if name not in self.output:
            outer = self.path, self.locals
            self.path, node = self.sources[name]
            translate = self.struct if isinstance(node, ast.ClassDef) else self.function
            self.output[name] = translate(node)
            self.path, self.locals = outer

    def unboxed(self, value: str, kind: str) -> str:
        if kind.endswith("*"):
            return f"<{kind}>address({value}, sizeof({kind[:-1]}))"
        return value if kind in SCALARS.values() else f"to_{kind}({value})"

    def struct(self, node: Any) -> str:
        """The struct, and a function that fills one from the Python tuple."""
        lines = [line for line in node.body if isinstance(line, ast.AnnAssign)]
        fields = {ast.unparse(line.target): self.c_type(line.annotation, line) for line in lines}
        self.types[node.name] = node.name
        fill = [
            f"out.{field} = {self.unboxed(f'<object>PyTuple_GetItem(value, {i})', kind)}"
            for i, (field, kind) in enumerate(fields.items())
        ]
        struct = suite(f"cdef struct {node.name}:", [f"{k} {name}" for name, k in fields.items()])
        head = f"cdef {node.name} to_{node.name}(value) except *:"
        return struct + "\n" + suite(head, [f"cdef {node.name} out", *fill, "return out"])

    def function(self, node: Any) -> str:
        role = "".join(map(ast.unparse, node.decorator_list))
        if role not in ("kernel", "inline", "entry"):
            raise self.refuse(node, f"{node.name} must be a @kernel, @inline or @entry")
        kinds = {arg.arg: self.c_type(arg.annotation, node) for arg in node.args.args}
        if "prange(" in ast.unparse(node):
            self.check_stores(node, kinds)
        result, self.locals = self.c_type(node.returns, node), dict(kinds)
        body = [
            ast.unparse(self.visit(line)) for line in node.body[bool(ast.get_docstring(node)) :]
        ]
        body = [f"cdef {k} {name}" for name, k in self.locals.items() if name not in kinds] + body
        name = f"c_{node.name}" if role == "entry" else node.name
        arguments = ", ".join(f"{kind} {argument}" for argument, kind in kinds.items())
        if role == "kernel" and result == "void" and "Lanes" in kinds.values():
            result = "apart"  # its caller would crowd it out of the registers
        head = f"cdef {'inline ' * (role == 'inline')}{result} {name}({arguments}) noexcept nogil:"
        if role != "entry":
            return suite(head, body)
        lines = [f"cdef {kind} c_{arg} = {self.unboxed(arg, kind)}" for arg, kind in kinds.items()]
        call = f"{name}({', '.join(f'c_{arg}' for arg in kinds)})"
        if result == "void":
            lines += [f"with nogil: {call}"]
        else:
            lines += [f"cdef {result} result", f"with nogil: result = {call}", "return result"]
        return suite(head, body) + "\n" + suite(f"def {node.name}({', '.join(kinds)}):", lines)

    def check_stores(self, entry: ast.FunctionDef, arguments: dict[str, str]) -> None:
        """Numba may drop any other store as dead, without a word (its issue 7135)."""
        for part in ast.walk(entry):
            is_store = isinstance(part, ast.Subscript) and isinstance(part.ctx, ast.Store)
            if is_store and ast.unparse(part).partition("[")[0] not in arguments:
                raise self.refuse(part, "an entry with a prange stores only into its arguments")

    def generic_visit(self, node: ast.AST) -> Any:
        if not isinstance(node, (*STATEMENTS, *EXPRESSIONS, *TOKENS)):
            raise self.refuse(node, f"a kernel cannot hold {type(node).__name__}")
        return super().generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if not isinstance(node.value, int | float):
            raise self.refuse(node, f"a kernel cannot hold {node.value!r}")
        return code(f"{node.value}LL") if type(node.value) is int and node.value >> 31 else node

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self.locals or node.id in BUILTINS or node.id in self.primitives:
            return node
        if node.id not in self.sources:
            raise self.refuse(node, f"{node.id} is unknown; annotate a local where it is first set")
        definition = self.sources[node.id][1]
        if isinstance(definition, ast.Assign):
            if any(getattr(part, "id", "") in BUILTINS for part in ast.walk(definition)):
                raise self.refuse(node, f"{node.id} differs between builds, so make it a function")
            return self.visit(ast.parse(ast.unparse(definition.value), mode="eval").body)
        self.need(node.id)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if node.keywords or not isinstance(node.func, ast.Name):
            raise self.refuse(node, "a kernel calls plain functions, without keywords")
        args = [self.visit(argument) for argument in node.args]
        if node.func.id in ("int", "float"):
            return code(f"(<{SCALARS[node.func.id]}>({ast.unparse(args[0])}))")
        if node.func.id == "at":
            return ast.BinOp(args[0], ast.Add(), args[1])
        return ast.Call(self.visit(node.func), args, [])

    def assignment(self, node: ast.stmt, target: ast.expr, value: ast.expr) -> ast.Assign:
        return ast.Assign([self.visit(target)], self.visit(value), lineno=node.lineno)

    def visit_Assign(self, node: ast.Assign) -> ast.Assign:
        if len(node.targets) > 1 or isinstance(node.targets[0], ast.Attribute):
            raise self.refuse(node, "assign to one local or one cell")
        return self.assignment(node, node.targets[0], node.value)

    def visit_AnnAssign(self, node: Any) -> ast.Assign:
        self.locals[node.target.id] = self.c_type(node.annotation, node)
        return self.assignment(node, node.target, node.value)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.Assign:
        same = ast.parse(ast.unparse(node.target), mode="eval").body
        return self.assignment(node, node.target, ast.BinOp(same, node.op, node.value))

    def visit_For(self, node: Any) -> Any:
        loop = ast.unparse(getattr(node.iter, "func", node.iter))
        if loop not in ("range", "prange") or node.orelse:
            raise self.refuse(node, "a kernel loops over range or prange")
        name = node.target.id
        self.locals[name] = "int64_t"
        bounds = [ast.unparse(self.visit(bound)) for bound in node.iter.args]
        body = [self.visit(line) for line in node.body]

        def over(values: str) -> ast.For:
            return ast.For(node.target, code(values), body, [], lineno=node.lineno)

        if loop == "prange":  # an OpenMP region costs time even on one thread
            team = over(f"prange({bounds[0]}, num_threads={bounds[0]}, schedule='static')")
            return ast.If(code(f"{bounds[0]} == 1"), [over("range(1)")], [team])
        if len(bounds) == 3 and not bounds[2].startswith("-"):
            # Cython's range needs the GIL unless it sees the step's sign. Ours must be positive.
            return over(f"@from ({bounds[0]}) <= {name} < ({bounds[1]}) by ({bounds[2]})")
        return over(f"range({', '.join(bounds)})")


def translate(paths: list[Path], real: str, fingerprint: str) -> str:
    """Cython for the entries in `paths` and all that they call. `real` is "float" or "double"."""
    translator = Translator(real)
    for path in [PACKAGE / "dialect.py", *paths]:
        translator.read(path)
    parts = [HEADER, f"FINGERPRINT = {fingerprint!r}", translator.declare_primitives()]
    for name, (path, node) in translator.sources.items():
        if path in paths and "entry" in map(ast.unparse, getattr(node, "decorator_list", [])):
            translator.need(name)
    parts += [suite("ctypedef fused Lanes:", LANES), *translator.output.values()]
    return "\n\n".join(parts).replace(" in @from ", " from ") + "\n"
