"""A wheel and a git URL each install outside the checkout and run the main job."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from manual.examples import EXAMPLE

ROOT = Path(__file__).parent.parent
UV = os.environ.get("UV") or shutil.which("uv")
START = [ROOT / "docs" / "start" / f"{name}.md" for name in ("install", "first-fit", "reading")]
JOB = """
import genstory as gs
coin = gs.example("coin")
fit = coin.story.fit(coin.data, seed=1)
print(gs.__file__, all(check.passed for check in fit.checks), fit.mle.status)
"""
COIN = "import genstory as gs; coin = gs.example('coin'); "
EXTRAS = {
    "dask": "import dask.dataframe as dd; assert coin.story.mle(dd.from_pandas(coin.data, 2))",
    "formats": "coin.data.to_stata('coin.dta'); assert coin.story.mle('coin.dta')",
    "numpyro": "coin.story.posterior(coin.data, 50, 1, sampler='numpyro')",
    "sklearn": "from genstory.estimator import StoryRegressor as R; "
    "R('y ~ Normal(b*x, 1)', using='mle').fit([[1], [2]], [2, 4]).predict([[3]])",
}
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not UV, reason="needs uv; `make test-slow` provides it"),
]


def run(*command, folder):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def installed(package, folder):
    """The Python of a new environment that holds the package alone."""
    run(UV, "venv", "--python", sys.executable, "env", folder=folder)
    options = ("--python", "env", "-c", ROOT / "constraints.txt")
    run(UV, "pip", "install", *options, package, folder=folder)
    return folder / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, which so must hold all that the wheel does."""
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, ROOT, folder=folder)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package_and_the_gallery(wheel):
    source = [x for x in (ROOT / "genstory").rglob("*") if x.is_file() and x.suffix != ".pyc"]
    expected = {x.relative_to(ROOT).as_posix() for x in source}
    expected |= {f"genstory/models/{x.name}" for x in (ROOT / "models").iterdir()}
    assert {x for x in ZipFile(wheel).namelist() if ".dist-info" not in x} == expected


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(source, wheel, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    python = installed(wheel if source == "wheel" else f"git+{ROOT.as_uri()}", tmp_path)
    pages = [page.read_text("utf-8") for page in START if source == "wheel"]
    examples = [code for page in pages for code in EXAMPLE.findall(page)]
    (tmp_path / "job.py").write_text("\n".join([JOB, *examples]), "utf-8")  # with no main guard
    done = run(python, "job.py", folder=tmp_path)
    assert str(tmp_path) in done.stdout
    assert "True" in done.stdout
    assert "'ok'" in done.stdout
    assert "✗" not in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_works_alone(extra, wheel, tmp_path):
    run(installed(f"{wheel}[{extra}]", tmp_path), "-c", COIN + EXTRAS[extra], folder=tmp_path)
