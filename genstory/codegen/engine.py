"""Build functions in LLVM's language, and compile them for this processor."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import RLock
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from llvmlite import ir

DOUBLE, WORD = ir.DoubleType(), ir.IntType(64)
LOCK = RLock()  # LLVM is used by one thread at a time
_ENGINES: list[Any] = []  # they own the code


class Registers(NamedTuple):
    """The processor's registers for vectors."""

    lanes: int  # doubles in each
    number: int


_REGISTERS = {"+avx512f": Registers(8, 32), "+avx": Registers(4, 16)}


def initialise() -> None:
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
def repeat(build: Any, count: Any, step: int = 1) -> Iterator[Any]:
    """Gives the index of a loop that runs at least once."""
    before, body, after = build.block, build.append_basic_block(), build.append_basic_block()
    build.branch(body)
    build.position_at_end(body)
    index = build.phi(WORD)
    index.add_incoming(WORD(0), before)
    yield index
    following = build.add(index, WORD(step), flags=("nuw", "nsw"))
    index.add_incoming(following, build.block)
    build.cbranch(build.icmp_signed("<", following, count), body, after)
    build.position_at_end(after)


def new_function(module: Any, name: str, kind: Any) -> tuple[Any, Any]:
    function = ir.Function(module, kind, name)
    return function, ir.IRBuilder(function.append_basic_block())


def words(build: Any, row: Any, count: int) -> list[Any]:
    return [build.load(build.gep(row, [WORD(place)])) for place in range(count)]


def compiled(module: Any, optimise: bool = True) -> Any:
    """Code that was written as it should run needs no optimising, which takes the most time."""
    initialise()
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=_host_features(), jit=True
    )
    code = parsed(module, machine)
    if optimise:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = False
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(code, passes)
    engine = llvm.create_mcjit_compiler(code, machine)
    engine.finalize_object()
    _ENGINES.append(engine)
    return engine


def parsed(module: Any, machine: Any) -> Any:
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    code = llvm.parse_assembly(str(module), llvm.create_context())
    code.verify()
    return code


@cache
def _host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list them on every Arm system, and the CPU's name will do
        return ""


@cache
def registers() -> Registers:
    features = _host_features().split(",")
    return next((x for name, x in _REGISTERS.items() if name in features), Registers(2, 16))
