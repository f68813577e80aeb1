"""The Numba back end: compile flags, serial twins and the disk cache.

Whatever leans on Numba's private parts is in this file, so pyproject.toml bounds its version.
"""

import contextlib
import copy
import functools
import hashlib
import inspect
import multiprocessing
import re
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba import njit, types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.np.ufunc import parallel as pool

from downslope_kernels import dialect
from downslope_kernels.backend.intrinsics import Pointer, primitives
from downslope_kernels.backend.sources import fingerprint
from downslope_kernels.backend.threads import openmp_counts_kept

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set")

VERSION = numba.__version__
SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# No fastmath: NaN must survive, and both back ends must round alike. Kernels never allocate.
FLAGS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


class _Piece(JITCodeLibrary):
    """A function's code, which only an entry assembles.

    Left alone, Numba optimises and assembles the matrix product again at each level of calls above
    it. Here each kernel is optimised once, with what is inlined into it, whoever calls it.
    """

    is_kernel = False  # kernels are linked last, so only @inline can crowd a tile's registers

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            ours = function.blocks and "downslope_kernels" in function.name
            self.is_kernel |= bool(ours) and "alwaysinline" not in function.attributes
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout  # the module's passes will do the rest

    def finalize(self) -> None:
        if self.is_kernel:
            self._optimise()
        self._finalized = True

    def _optimise(self) -> None:
        for callee in _callees(self, past_kernels=False):
            if not _is_kernel(callee):
                self._final_module.link_in(callee._get_module_for_linking(), preserve=True)
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Entry(_Piece):
    """It holds a copy of every kernel below it, so that its cached file stands alone."""

    def finalize(self) -> None:
        self._optimise()
        for callee in _callees(self, past_kernels=True):
            self._reload_init.update(callee._reload_init)
            if _is_kernel(callee):
                self._final_module.link_in(callee._get_module_for_linking(), preserve=True)
        self._final_module.verify()
        self._finalize_final_module()


def _is_kernel(library: Any) -> bool:
    return isinstance(library, _Piece) and library.is_kernel


def _callees(library: Any, past_kernels: bool) -> list[Any]:
    """Each comes after its callers, since the linker drops what nothing calls yet."""
    found: dict[Any, None] = {}

    def visit(caller: Any) -> None:
        for callee in caller._linking_libraries:
            if callee not in found:
                if isinstance(callee, _Piece) and (past_kernels or not callee.is_kernel):
                    visit(callee)
                found[callee] = None

    visit(library)
    return list(reversed(found))


class _CalleeCompiler(Compiler):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        codegen = copy.copy(self.state.targetctx.codegen())
        codegen._library_class = _Piece
        codegen.set_env = lambda *_: None  # a piece has no address to write to
        self.state.targetctx = self.state.targetctx.subtarget(_internal_codegen=codegen)


class _EntryCompiler(_CalleeCompiler):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.state.library = _Entry(cpu_target.target_context.codegen(), "downslope")
        self.state.library.enable_object_caching()


class _ForgivingCache(FunctionCache):
    """A damaged file or a full disk costs a compile, never a fit."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def _cpu() -> tuple[str, ...]:
    """The target triple, the CPU's name and its features."""
    return tuple(cpu_target.target_context.codegen().magic_tuple())


@functools.cache
def _primitives(precision: str) -> dict[str, Any]:
    return primitives(getattr(types, precision), _cpu()[2])


def _numba_type(annotation: Any, precision: str) -> types.Type:
    if hasattr(annotation, "_fields"):
        fields = [_numba_type(kind, precision) for kind in annotation.__annotations__.values()]
        return types.BaseTuple.from_types(fields, annotation)
    elements = {
        dialect.Floats: getattr(types, precision),
        dialect.Singles: types.float32,
        dialect.Doubles: types.float64,
        dialect.Ints: types.int64,
        dialect.Int32s: types.int32,
        dialect.Shorts: types.uint16,
        dialect.Bytes: types.uint8,
    }
    return SCALARS.get(annotation) or Pointer(elements[annotation])


def _jit(source: Any, precision: str, name: str, **flags: Any) -> Any:
    """Decorate a copy of `source` whose globals are compiled kernels and real primitives."""
    names = dict(source.__globals__)
    for used in names.keys() & source.__code__.co_names:
        if used in _primitives(precision):
            names[used] = _primitives(precision)[used]
        elif isinstance(names[used], FunctionType):
            names[used] = _callee(names[used], precision)
    function = FunctionType(source.__code__, names)
    function.__qualname__ = name
    # Numba ignores annotations, and would keep in 32 bits what Cython widens to 64.
    declared = re.findall(r"(\w+): (int|float)\b", inspect.getsource(source))
    widths = {local: SCALARS[int if kind == "int" else float] for local, kind in declared}
    return njit(function, locals=widths, **FLAGS, **flags)


@functools.cache
def _callee(source: Any, precision: str) -> Any:
    compiled = _jit(
        source,
        precision,
        f"{source.__name__}_{precision}_{fingerprint()}",
        forceinline=hasattr(source, "inline"),
        no_cpython_wrapper=True,
        pipeline_class=_CalleeCompiler,
    )
    # Left alone, Numba compiles again for each constant argument and for prange's unsigned index.
    declared = [SCALARS.get(kind) for kind in source.__annotations__.values()]
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: resolve(
        [scalar or kind for scalar, kind in zip(declared, kinds, strict=False)], named
    )
    return compiled


class Variant:
    """One entry in one precision, either parallel or its serial twin."""

    def __init__(self, entry: Any, precision: str, parallel: bool) -> None:
        # Numba's cache key leaves out flags and callees, and processes share an index with no
        # lock. So each variant, CPU and state of the sources gets files of its own.
        cpu = hashlib.sha256(repr((_cpu(), VERSION)).encode()).hexdigest()[:8]
        twin = "parallel" if parallel else "serial"
        name = f"{entry.__name__}_{precision}_{twin}_{cpu}_{fingerprint()}"
        self._dispatcher = _jit(
            entry, precision, name, parallel=parallel, nogil=True, pipeline_class=_EntryCompiler
        )
        *arguments, _ = entry.__annotations__.values()
        self._signature = tuple(_numba_type(kind, precision) for kind in arguments)
        self._parallel = parallel
        self.can_cache = self.is_cached = False
        with contextlib.suppress(RuntimeError):  # no folder can be written
            cache = self._dispatcher._cache = _ForgivingCache(self._dispatcher.py_func)
            self.can_cache, self.is_cached = True, Path(cache._cache_file._index_path).exists()

    def compile(self) -> Callable[..., Any]:
        """Load or compile the machine code. It is called directly, with no dispatch on types."""
        if not self._parallel:
            return self._dispatcher.compile(self._signature)
        _start_pool()
        function = self._dispatcher.compile(self._signature)

        def on_threads(*args: Any) -> Any:
            before, wanted = _pool_size(), min(args[-1], numba.config.NUMBA_NUM_THREADS)
            if before == wanted:
                return function(*args)
            numba.set_num_threads(wanted)
            try:
                return function(*args)
            finally:
                numba.set_num_threads(before)

        return on_threads


def thread_limit() -> int:
    """What `numba.set_num_threads` allows the calling thread."""
    return int(_pool_size() if pool._is_initialized else numba.config.NUMBA_NUM_THREADS)


def _start_pool() -> None:
    """Start Numba's threads, and undo what that does to the rest of the program."""
    start_method = multiprocessing.get_start_method(allow_none=True)
    with openmp_counts_kept():
        numba.get_num_threads()
    multiprocessing.set_start_method(start_method, force=True)


def _pool_size() -> int:
    """Once the pool has started. The public function takes two locks to make sure of that."""
    return int(pool._get_num_threads())
