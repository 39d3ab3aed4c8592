"""Many independent tasks, on local cores or a Dask cluster, saved as they finish."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from skycounts import __version__
from skycounts.core.errors import InputError
from skycounts.core.parallel.replay import Arrays, load_arrays, save_arrays
from skycounts.core.parallel.threads import single_threaded_blas, thread_count, use_threads
from skycounts.core.progress import progress

_Task = TypeVar("_Task")
_CONNECT_SECONDS = 5


class Workers:
    """Where tasks run. Get one from `workers`."""

    def __init__(self, client: Any = None, folder: Path | None = None) -> None:
        self._client, self._folder = client, folder

    def map(
        self,
        name: str,
        prepare: Callable[[], Callable[[_Task], Arrays]],
        tasks: Sequence[_Task],
        description: str,
    ) -> list[Arrays]:
        """The result of each task, in order. Those saved under `name` are not run again.

        `prepare` builds the function that runs a task, and is called only if one is left to do.
        That function must give the same result wherever it runs.
        """
        paths = (
            [self._folder / f"{name}-{i}.npz" for i in range(len(tasks))] if self._folder else []
        )
        results = {i: saved for i, path in enumerate(paths) if (saved := load_arrays(path))}
        with progress(description, len(tasks)) as advance:
            advance(len(results))
            if left := {i: task for i, task in enumerate(tasks) if i not in results}:
                run = self._on_cluster if self._client else self._on_threads
                for index, result in run(prepare(), left):
                    results[index] = result
                    if paths:
                        save_arrays(paths[index], result)
                    advance(1)
        return [results[index] for index in range(len(tasks))]

    def _on_threads(
        self, function: Callable[[_Task], Arrays], tasks: dict[int, _Task]
    ) -> Iterator[tuple[int, Arrays]]:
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
        self, function: Callable[[_Task], Arrays], tasks: dict[int, _Task]
    ) -> Iterator[tuple[int, Arrays]]:
        import distributed

        # As a task of its own, the function is sent once, and again if its worker dies.
        with _large_graphs_allowed():
            shared = self._client.submit(_checked, function, __version__, pure=False)
        futures = {self._client.submit(_run, shared, t, pure=False): i for i, t in tasks.items()}
        for done in distributed.as_completed(futures, loop=self._client.loop):
            yield futures[done], done.result()


def _run(function: Callable[[_Task], Arrays], task: _Task) -> Arrays:
    with use_threads(1), single_threaded_blas():
        return function(task)


def _checked(function: Any, version: str) -> Any:
    if version != __version__:
        raise InputError(f"a worker has skycounts {__version__}, not {version}. Install the same.")
    return function


@contextmanager
def _large_graphs_allowed() -> Iterator[None]:
    import dask

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}):
        yield


@contextmanager
def workers(scheduler: str | None = None, checkpoints: Path | None = None) -> Iterator[Workers]:
    """Local threads, or the workers of the Dask `scheduler`.

    With `checkpoints`, finished tasks are kept in that folder. It must belong to this very job.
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
