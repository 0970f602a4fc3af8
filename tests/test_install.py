"""A wheel and a git URL each install outside the checkout and run the main job."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
UV = os.environ.get("UV") or shutil.which("uv")
JOB = """
import genstory as gs
coin = gs.example("coin")
fit = coin.story.fit(coin.data, seed=1)
print(gs.__file__, all(check.passed for check in fit.checks), fit.mle.status)
"""


def run(*command, folder):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
@pytest.mark.skipif(not UV, reason="needs uv; `make test-slow` provides it")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(source, tmp_path):
    if source == "wheel":
        run(
            UV,
            "build",
            "--python",
            sys.executable,
            "--wheel",
            "--out-dir",
            tmp_path,
            ROOT,
            folder=tmp_path,
        )
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is not a git checkout")
    python = tmp_path / "env" / "bin" / "python"
    run(UV, "venv", "--python", sys.executable, "env", folder=tmp_path)
    run(
        UV,
        "pip",
        "install",
        "--python",
        python,
        "-c",
        ROOT / "constraints.txt",
        package,
        folder=tmp_path,
    )
    (tmp_path / "job.py").write_text(JOB)  # a script with no main guard
    done = run(python, "job.py", folder=tmp_path)
    assert str(tmp_path) in done.stdout
    assert "True" in done.stdout
    assert "'ok'" in done.stdout
    assert done.stderr == ""
