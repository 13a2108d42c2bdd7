"""The one wrapper around Numba: how our functions are compiled, and where the result is kept."""

import contextlib
import copy
import functools
import hashlib
import inspect
import itertools
import logging
import os
import pickle
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import caching, codegen, compiler, compiler_lock, registry

Function = TypeVar("Function", bound=Callable[..., Any])

CPU_FEATURES: str = codegen.get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES


class Cpu(NamedTuple):
    """As LLVM names it."""

    name: str
    features: str


THIS_CPU = Cpu(numba.config.CPU_NAME or llvm.get_host_cpu_name(), CPU_FEATURES)
COMMON_CPU = (
    Cpu("x86-64-v3", "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sse4.2,+xsave")
    if platform.machine() == "x86_64"
    else None
)
"""`feedline warmup` compiles for this too, since an image is seldom run on the CPU that built it."""
KERNELS: list[Any] = []
"""All that have been defined."""

_PACKAGE = Path(__file__).parent.parent
_FOLDERS_WITH_CALLEES = ("core", "annotations", "caches", "codecs", "sources", "plan", "backends")
# Without Numba's runtime nothing in a kernel can allocate, raise or touch a reference count.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_written: list[Any] = []

# A child forked while a worker compiles or loads a kernel would wait for this lock for ever.
_compiling = compiler_lock.global_compiler_lock
os.register_at_fork(before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls and that runs long enough to give up the GIL."""
    return _cached(numba.njit(nogil=True, pipeline_class=_Compiler, **_OPTIONS)(function))


def brief_kernel(function: Function) -> Function:
    """Compile a function that Python calls and that keeps the GIL, since winning it back would take longer."""
    return _cached(numba.njit(pipeline_class=_Compiler, **_OPTIONS)(function))


def routine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return _callee(function, forceinline=False)


def inline(function: Function) -> Function:
    """Compile a function into each of its callers."""
    return _callee(function, forceinline=True)


class _Wrapping(codegen.JITCodeLibrary):
    """Numba lets LLVM assume that signed integers never overflow, but hashes and bit masks count on wrapping."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            for instruction in (each for block in function.blocks for each in block.instructions):
                if "nsw" in getattr(instruction, "flags", ()):
                    instruction.flags = [flag for flag in instruction.flags if flag != "nsw"]
                    instruction._clear_string_cache()
        super().add_ir_module(module)


class _LinkedOnly(_Wrapping):
    """Numba would optimise and assemble a callee again at each level of calls. Once, in the kernel, is enough."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            is_ours = not function.is_declaration and function.name.startswith("_ZN8feedline")
            if is_ours and not any(b"inline" in words for words in function.attributes):
                function.add_function_attribute("noinline")  # a routine stays one copy

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        without_machine_code = copy.copy(self._codegen)
        without_machine_code.set_env = lambda *_: None
        return without_machine_code


class _OptimisedOnce(_Wrapping):
    """Our loops are vectorised and unrolled by hand, and have no reference counts for Numba's first round to prune."""

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
        passes = llvm.create_pass_builder(self._codegen._tm, options)
        passes.getModulePassManager().run(self._final_module, passes)


class _Compiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        library = _LinkedOnly if state.flags.no_cpython_wrapper else _OptimisedOnce
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


class _Callee(registry.CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Otherwise each constant argument gets a compilation of its own.
        return super().get_call_template(tuple(_without_literals(kind) for kind in arguments), keywords)


def _without_literals(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types(
            [_without_literals(part) for part in kind], getattr(kind, "instance_class", None)
        )
    return types.unliteral(kind)


def _callee(function: Function, **options: bool) -> Function:
    options = {"nopython": True, "no_cpython_wrapper": True, "no_rewrites": True, **options}
    return cast(Function, _Callee(function, {}, {**_OPTIONS, **options}, pipeline_class=_Compiler))


@functools.cache
def _callee_digest() -> bytes:
    sources = sorted(path for folder in _FOLDERS_WITH_CALLEES for path in (_PACKAGE / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("feedline").warning("Feedline is compiling its kernels for this CPU; later runs reuse them.")


def _runnable_cpus() -> list[Cpu]:
    """Whose machine code may be loaded, the best first. One that the user has named is the only one."""
    is_named = numba.config.CPU_NAME is not None or numba.config.CPU_FEATURES is not None
    if is_named or COMMON_CPU is None or not {*COMMON_CPU.features.split(",")} <= {*CPU_FEATURES.split(",")}:
        return [THIS_CPU]
    return [THIS_CPU, COMMON_CPU]


def _folders(function: Callable[..., Any]) -> Iterator[tuple[str, bool]]:
    """Numba's places for a function's machine code, the best first, and whether each can be written to."""
    for kind in (caching.UserProvidedCacheLocator, caching.InTreeCacheLocator, caching.UserWideCacheLocator):
        if numba.config.CACHE_DIR or kind is not caching.UserProvidedCacheLocator:
            file = inspect.getfile(function)
            yield kind(function, file).get_cache_path(), kind.from_function(function, file) is not None


class _CheckedFiles(caching.IndexDataCacheFile):
    """Numba would run machine code with a flipped bit, or an older source's that a new index already points to."""

    def _seal(self, data: bytes) -> bytes:
        return hashlib.sha256(self._source_stamp + data).digest()

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # then the next to be saved replaces it
            return {}

    def _save_data(self, name: str, compiled: Any) -> None:
        data = self._dump(compiled)
        super()._save_data(name, (data, self._seal(data)))

    def _load_data(self, name: str) -> Any:
        data, seal = super()._load_data(name)
        return pickle.loads(data) if seal == self._seal(data) else None


class _KernelCache(caching.NullCache):
    """It writes to the first folder that it can, and reads that one and those that are read-only.

    A damaged cache or a full disk costs a compilation, not the run.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # Now, so that a later edit cannot be taken for the source of what was imported. Numba would look at one file.
        self._stamp = hashlib.sha256(_callee_digest() + Path(inspect.getfile(function)).read_bytes()).digest()

    @functools.cached_property
    def _places(self) -> tuple[str | None, list[str]]:
        folders = dict(_folders(self._function))
        own = next((folder for folder, is_writable in folders.items() if is_writable), None)
        return own, [folder for folder, is_writable in folders.items() if folder == own or not is_writable]

    def _files(self, folder: str, cpu: Cpu) -> _CheckedFiles:
        """Numba lets unlike CPUs race for one file name."""
        tag = hashlib.sha256(f"{platform.machine()} {cpu.name} {cpu.features}".encode()).hexdigest()[:8]
        name = f"{self._function.__module__.rpartition('.')[2]}.{self._function.__name__}"
        return _CheckedFiles(folder, f"{name}-{tag}.{sys.implementation.cache_tag}", self._stamp)

    def _found(self, signature: Any) -> Iterator[tuple[str, Any]]:
        for cpu, folder in itertools.product(_runnable_cpus(), self._places[1]):
            with contextlib.suppress(Exception):
                if (code := self._files(folder, cpu).load(tuple(signature))) is not None:
                    yield folder, code

    def folder_of(self, signature: Any) -> str | None:
        return next((folder for folder, _ in self._found(signature)), None)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for _, code in self._found(signature):
            with contextlib.suppress(Exception):
                return compiler.CompileResult._rebuild(context, *code)
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if (folder := self._places[0]) is not None and not compiled.library.has_dynamic_globals:
            with contextlib.suppress(OSError):
                self._files(folder, THIS_CPU).save(tuple(signature), compiled._reduce())


def _cached(dispatcher: Any) -> Any:
    KERNELS.append(dispatcher)
    with contextlib.suppress(OSError):  # it has no source file
        dispatcher._cache = _KernelCache(dispatcher.py_func)
    return dispatcher


def keep(function: Any, signature: tuple[Any, ...]) -> str | None:
    """Compile a kernel unless that has been done. Returns the folder that holds it, if one does."""
    function.compile(signature)
    return function._cache.folder_of(signature)


def prepare(function: Any) -> None:
    """Compile a kernel of integer arguments now, on a thread that Ctrl-C can stop."""
    function.compile((numba.int64,) * len(inspect.signature(function.py_func).parameters))


@functools.cache
def entry_of(function: Any) -> int:
    """The address by which `call_kernel` calls a kernel of integer arguments."""
    prepare(function)
    (compiled,) = function.overloads.values()
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def compile_function(write: Callable[[Any], None]) -> int:
    """The address of a function of one int64, whose LLVM code `write` fills in. It lasts as long as the process."""
    with compiler_lock.global_compiler_lock:
        name = f"feedline_loop_{len(_written)}"
        library = _OptimisedOnce(registry.cpu_target.target_context.codegen(), name)
        module = library.create_ir_module(name)
        write(ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.IntType(64)]), name))
        library.add_ir_module(module)
        _written.append(library)
        return int(library.get_pointer_to_function(name))
