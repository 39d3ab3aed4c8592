"""Many independent tasks, on local cores or a Dask cluster, saved as they finish."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from skycounts import __version__
from skycounts.core.errors import InputError
from skycounts.core.parallel.replay import load_result, save_result
from skycounts.core.parallel.threads import single_threaded_blas, thread_count, use_threads
from skycounts.core.progress import progress

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_CONNECT_SECONDS = 5


class Workers:
    """Where tasks run. Get one from `workers`."""

    def __init__(self, client: Any = None, folder: Path | None = None) -> None:
        self._client, self._folder = client, folder

    def map(
        self,
        name: str,
        prepare: Callable[[], Callable[[_Task], _Result]],
        tasks: Sequence[_Task],
        description: str,
    ) -> list[_Result]:
        """Run tasks, bar those whose results are saved.

        Parameters
        ----------
        name
            Of this list of tasks among the checkpoints.
        prepare
            Builds the function that runs a task, and is called only if one is left to do. That
            function must give the same result wherever it runs.
        tasks
            The argument of each call.
        description
            Shown with the progress.

        Returns
        -------
        list
            The result of each task, in order. One that is made of numbers, text, arrays and
            objects of skycounts can be read back from a checkpoint; any other is computed again.
        """
        files = range(len(tasks)) if self._folder else ()
        paths = [Path(self._folder or "", f"{name}-{index}.npz") for index in files]
        saved = enumerate(map(load_result, paths))
        results = {index: result for index, result in saved if result is not None}
        with progress(description, len(tasks)) as advance:
            advance(len(results))
            if left := {i: task for i, task in enumerate(tasks) if i not in results}:
                run = self._on_cluster if self._client else self._on_threads
                for index, result in run(prepare(), left):
                    results[index] = result
                    if paths:
                        save_result(paths[index], result)
                    advance(1)
        return [results[index] for index in range(len(tasks))]

    def _on_threads(
        self, function: Callable[[_Task], _Result], tasks: dict[int, _Task]
    ) -> Iterator[tuple[int, _Result]]:
        if len(tasks) == 1 or thread_count() == 1:
            with single_threaded_blas():
                yield from ((index, function(task)) for index, task in tasks.items())
            return
        pool = ThreadPoolExecutor(thread_count())
        try:
            with single_threaded_blas():
                futures = {pool.submit(_run, function, task): i for i, task in tasks.items()}
                yield from ((futures[done], done.result()) for done in as_completed(futures))
        finally:
            pool.shutdown(cancel_futures=True)

    def _on_cluster(
        self, function: Callable[[_Task], _Result], tasks: dict[int, _Task]
    ) -> Iterator[tuple[int, _Result]]:
        import dask
        import distributed

        # As a task of its own, the function is sent once, and again if its worker dies.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}):
            shared = self._client.submit(_checked, function, __version__, pure=False)
        futures = {self._client.submit(_run, shared, t, pure=False): i for i, t in tasks.items()}
        for done in distributed.as_completed(futures, loop=self._client.loop):
            yield futures[done], done.result()


def _run(function: Callable[[_Task], _Result], task: _Task) -> _Result:
    with use_threads(1), single_threaded_blas():
        return function(task)


def _checked(function: Any, version: str) -> Any:
    if version != __version__:
        raise InputError(f"a worker has skycounts {__version__}, not {version}. Install the same.")
    return function


@contextmanager
def workers(scheduler: str | None = None, checkpoints: Path | None = None) -> Iterator[Workers]:
    """Choose where the many tasks of a calibration or a survey run.

    Parameters
    ----------
    scheduler
        The address of a Dask scheduler. By default, tasks run on the threads of this machine.
    checkpoints
        A folder in which finished tasks are kept, so that a killed job resumes.

    Examples
    --------
    >>> with workers() as pool:
    ...     pool.map("squares", lambda: lambda number: number**2, [1, 2, 3], "Squaring")
    [1, 4, 9]
    """
    if scheduler is None:
        yield Workers(None, checkpoints)
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: install skycounts[cluster].") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"no Dask scheduler answers at {scheduler} ({error}). Check the address, or leave "
            "out --scheduler to use this machine."
        ) from error
    with client:
        yield Workers(client, checkpoints)
