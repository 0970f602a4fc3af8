"""A model or a plan as a PyMC model."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def _give_pytensor_a_cache() -> None:
    """PyTensor keeps one in the home folder, and fails where it cannot, as on many clusters."""
    flags, home = os.environ.get("PYTENSOR_FLAGS", ""), Path("~").expanduser()
    is_writable = any(x.is_dir() and os.access(x, os.W_OK) for x in (home / ".pytensor", home))
    if not is_writable and "compiledir" not in flags:
        folder = tempfile.mkdtemp(prefix="pytensor")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        # With no C++ compiler it builds nothing, which would take seconds in every process.
        os.environ["PYTENSOR_FLAGS"] = f"cxx=,base_compiledir='{Path(folder).as_posix()}',{flags}"


_give_pytensor_a_cache()
