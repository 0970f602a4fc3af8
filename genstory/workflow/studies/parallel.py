"""Run independent tasks here, on any `concurrent.futures` executor, or on a Dask client."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import cloudpickle

from genstory.errors import GenstoryError
from genstory.progress import progress
from genstory.workflow.threads import warning_filters_kept


class Executor(Protocol):
    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Any: ...


def _run_packed(task: bytes) -> Any:
    with warning_filters_kept():
        return pickle.loads(task)()


def run_tasks[Result](
    label: str,
    tasks: Sequence[tuple[Callable[[], Result], int]],
    executor: Executor | None,
    shown: bool | None,
) -> list[Result]:
    """The results of (task, steps) pairs, in order. Each task holds its own seed."""
    if executor is not None and not callable(getattr(executor, "submit", None)):
        fix = "Pass a concurrent.futures executor or a Dask client."
        raise GenstoryError(
            f"executor is a {type(executor).__name__}, which has no submit.", fix=fix
        )
    futures: list[Any] = []
    results = []
    try:
        if executor is not None:
            futures.extend(
                executor.submit(_run_packed, cloudpickle.dumps(task)) for task, _ in tasks
            )
        with progress(label, sum(steps for _, steps in tasks), shown) as advance:
            for place, (task, steps) in enumerate(tasks):
                results.append(futures[place].result() if futures else task())
                advance(steps)
    except BaseException:
        for future in futures:
            future.cancel()
        raise
    return results


def shares(total: int, most: int) -> list[int]:
    """The sizes of the tasks. They do not depend on the workers, so neither do the results."""
    return [min(most, total - start) for start in range(0, total, most)]
