"""Build functions in LLVM's language, and compile them for this processor."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import RLock
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir

from genstory.codegen.formulas import FORMULAS, FROM_C, FROM_SCIPY, WORD

LOCK = RLock()  # LLVM is used by one thread at a time
_ENGINES: list[Any] = []  # they own the code


def _initialise() -> None:
    """Raises OSError on a system that has no JIT."""
    try:
        _start()
    except RuntimeError as error:  # LLVM's own
        raise OSError(str(error)) from error


@cache
def _start() -> None:
    with LOCK:
        llvm.check_jit_execution()  # a hardened system forbids it, and would kill the process
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        # The first engine loads the process's symbols, among them the C library's.
        machine = llvm.Target.from_default_triple().create_target_machine()
        _ENGINES.append(llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine))


@contextmanager
def repeat(build: Any, count: Any, side_by_side: int = 0) -> Iterator[Any]:
    """Gives the index of a loop that runs at least once, on so many vectors at a time."""
    before, body, after = build.block, build.append_basic_block(), build.append_basic_block()
    build.branch(body)
    build.position_at_end(body)
    index = build.phi(WORD)
    index.add_incoming(WORD(0), before)
    yield index
    following = build.add(index, WORD(1), flags=("nuw", "nsw"))
    index.add_incoming(following, build.block)
    branch = build.cbranch(build.icmp_signed("<", following, count), body, after)
    if side_by_side:
        branch.set_metadata("llvm.loop", _interleaving(build.module, side_by_side))
    build.position_at_end(after)


def _interleaving(module: Any, count: int) -> Any:
    hint = module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(count)])
    hints = ir.MDValue(module, [], str(len(module.metadata)))
    hints.operands = (hints, hint)  # LLVM wants a loop's hints to begin with themselves
    return hints


def new_function(module: Any, name: str, kind: Any) -> tuple[Any, Any]:
    function = ir.Function(module, kind, name)
    return function, ir.IRBuilder(function.append_basic_block())


def words(build: Any, row: Any, count: int) -> list[Any]:
    return [build.load(build.gep(row, [WORD(place)])) for place in range(count)]


def compiled(module: Any) -> Any:
    _initialise()
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=_host_features(), jit=True
    )
    engine = llvm.create_mcjit_compiler(optimised(module, machine), machine)
    engine.finalize_object()
    _ENGINES.append(engine)
    return engine


def _host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list them on every Arm system, and the CPU's name will do
        return ""


def optimised(module: Any, machine: Any) -> Any:
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    parsed = llvm.parse_assembly(str(module), llvm.create_context())
    parsed.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.loop_interleaving = True
    options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(parsed, passes)
    return parsed


def _scipy_address(name: str) -> int | None:
    from scipy.special import cython_special

    def read(function: str, result: Any, *kinds: Any) -> Any:
        return ctypes.PYFUNCTYPE(result, ctypes.py_object, *kinds)((function, ctypes.pythonapi))

    signature = b"double (double, int __pyx_skip_dispatch)"
    for exported in (name, f"__pyx_fuse_0{name}", f"__pyx_fuse_1{name}"):
        capsule = cython_special.__pyx_capi__.get(exported)
        if capsule and read("PyCapsule_GetName", ctypes.c_char_p)(capsule) == signature:
            pointer = read("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.c_char_p)
            return int(pointer(capsule, signature))
    return None


@cache
def has_formula(name: str) -> bool:
    """Whether the operation can be compiled here: some call on SciPy or the C library."""
    _initialise()
    if name in FROM_SCIPY:
        address = _scipy_address(FROM_SCIPY[name])
        if address:
            llvm.add_symbol(f"scipy.{FROM_SCIPY[name]}", address)
        return bool(address)
    return bool(llvm.address_of_symbol(FROM_C[name])) if name in FROM_C else name in FORMULAS
