"""What other systems do differently, as far as it can be tried on this one."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from llvmlite import binding as llvm
from llvmlite import ir

import genstory as gs
from genstory.backend.native import loops
from genstory.codegen import engine
from genstory.codegen.formulas import FORMULAS

COIN, FLIPS = gs.Story("p ~ Beta(2, 2); x ~ Bernoulli(p)"), {"x": list("HHTHT")}
JOB = """
import genstory as gs
fit = gs.Story.from_file("my störy.txt").fit("my data.csv", seed=1)
for _ in range(2):  # the second time, over a file that was just read
    fit.save("my fit.nc")
    fit = gs.load("my fit.nc")
fit.report("my report.html")
print(fit)
"""


@pytest.mark.parametrize(
    ("triple", "start"),
    [
        ("aarch64-unknown-linux-gnu", b"\x7fELF"),
        ("arm64-apple-darwin", b"\xcf\xfa\xed\xfe"),
        ("x86_64-pc-windows-msvc", b"\x64\x86"),
    ],
)
def test_the_loops_compile_for_other_systems(triple, start):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module = ir.Module(context=ir.Context())
    loops._define_entries(module)
    for name, formula in FORMULAS.items():
        count = 2 if name in ("power", "hypot") else formula.__code__.co_argcount
        values = (("gather", (1, 2)), (name, (0,) * count))
        writes = (loops.Write("sum", 1, (0,)), loops.Write("scatter", 1, (1, 2)))
        loops._define(module, loops.Loop((0, 0, 4), values, writes, 4), f"loop_{name}")
    machine = llvm.Target.from_triple(triple).create_target_machine()
    assert machine.emit_object(engine.parsed(module, machine)).startswith(start)


def forbidden():
    raise PermissionError("cannot allocate executable memory")


@pytest.mark.parametrize(
    ("target", "value"),
    [
        ("genstory.backend.native.loops.entries", forbidden),
        ("nutpie.compile_pymc.CompiledPyMCModel", lambda other_fields: None),
    ],
)
def test_a_fit_goes_on_without_machine_code(target, value, monkeypatch):
    monkeypatch.setattr(target, value)
    fit = COIN.fit(FLIPS, seed=1, progress=False)
    assert all(check.passed for check in fit.checks)
    assert [notice.kind for notice in fit.notices] == ["no_machine_code"]


@pytest.mark.slow
def test_a_spawned_process_gives_the_same_resamples(coin_fit):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        apart = coin_fit.bootstrap(20, seed=1, executor=pool)
    np.testing.assert_array_equal(apart.estimates, coin_fit.bootstrap(20, seed=1).estimates)


@pytest.mark.slow
def test_a_script_runs_with_no_home_to_write_in_and_no_utf_8(tmp_path):
    folder = tmp_path / "a folder"
    folder.mkdir()
    (folder / "my störy.txt").write_text("θ ~ Beta(2, 2)\r\nx ~ Bernoulli(θ)", "utf-8")
    (folder / "my data.csv").write_text("x\nH\nT\nH\n")
    (folder / "job.py").write_text(JOB, "utf-8")  # with no main guard
    (home := tmp_path / "home").touch()  # nothing can be made beneath a file, even by root
    kept = {key: x for key, x in os.environ.items() if not key.startswith(("XDG_", "PYTENSOR"))}
    settings = {"HOME": str(home), "USERPROFILE": str(home), "PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-X", "warn_default_encoding", "job.py"]
    done = subprocess.run(command, cwd=folder, env=kept | settings, capture_output=True)
    assert done.returncode == 0, done.stderr.decode("cp1252")
    assert b"Beta(4, 3)" in done.stdout
    assert not [x for x in done.stderr.splitlines() if b"EncodingW" in x and b"genstory" in x]
