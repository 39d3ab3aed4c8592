"""Many independent tasks, on local cores or a Dask cluster, saved as they finish."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

from skycounts import __version__
from skycounts.core.errors import InputError, SkycountsError
from skycounts.core.parallel.replay import fingerprint, load_result, save_result
from skycounts.core.parallel.threads import single_threaded_blas, thread_count, use_threads
from skycounts.core.progress import progress
from skycounts.core.runs.inputs import Inputs

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_CONNECT_SECONDS = 5
_KILLER = (
    "it killed each worker that ran it, most often for want of memory. Give the workers more, "
    "or leave out --scheduler."
)


class Workers:
    """Where tasks run. Get one from `workers`.

    `inputs` is that of the run whose checkpoints `folder` holds. It vouches for them.
    """

    def __init__(
        self, client: Any = None, folder: Path | None = None, inputs: Inputs | None = None
    ) -> None:
        self._client, self._folder, self._inputs = client, folder, inputs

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
        results = []
        for number, outcome in enumerate(self.attempt(name, prepare, tasks, description), 1):
            if isinstance(outcome, SkycountsError):
                raise SkycountsError(f"{description}, task {number} of {len(tasks)}: {outcome}")
            results.append(outcome)
        return results

    def attempt(
        self,
        name: str,
        prepare: Callable[[], Callable[[_Task], _Result | SkycountsError]],
        tasks: Sequence[_Task],
        description: str,
    ) -> list[_Result | SkycountsError]:
        """As `map`, but a task that returns an error, or kills its workers, stops no other.

        The error stands in its place and is not saved, so a resumed job tries that task again.
        """
        paths = []
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            stem = name if self._inputs else f"{name}-{fingerprint(prepare, tasks)}"
            paths = [self._folder / f"{stem}-{index}.npz" for index in range(len(tasks))]
        saved = enumerate(map(load_result, paths))
        results = {index: result for index, result in saved if result is not None}
        with progress(description, len(tasks)) as advance:
            advance(len(results))
            if left := {i: task for i, task in enumerate(tasks) if i not in results}:
                run = self._on_cluster if self._client else self._on_threads
                for index, result in run(prepare(), left):
                    results[index] = result
                    if paths and not isinstance(result, SkycountsError):
                        save_result(paths[index], result)
                    advance(1)
        return [results[index] for index in range(len(tasks))]

    def _on_threads(
        self, function: Callable[[_Task], Any], tasks: dict[int, _Task]
    ) -> Iterator[tuple[int, Any]]:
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
        self, function: Callable[[_Task], Any], tasks: dict[int, _Task]
    ) -> Iterator[tuple[int, Any]]:
        import dask
        import distributed

        client, inputs = self._client, self._inputs or Inputs(Path(__file__))
        try:
            # As a task of its own, the function is sent once, and again if its worker dies.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}):
                remote = _Remote(function, inputs, __version__)
                shared = client.submit(_Remote.checked, remote, pure=False)
            batches = [tasks]
            for batch in batches:
                futures = {client.submit(_run, shared, t, pure=False): i for i, t in batch.items()}
                killed = []
                for done in distributed.as_completed(futures, loop=client.loop):
                    try:
                        result, states = done.result()
                    except distributed.KilledWorker:
                        killed.append(futures[done])
                        continue
                    inputs.update(states)
                    yield futures[done], result
                if len(killed) == 1:
                    yield killed[0], SkycountsError(_KILLER)
                else:  # some may only have shared a worker with the guilty one
                    batches += [{index: tasks[index]} for index in killed]
        except Exception as error:
            lost = CancelledError, distributed.comm.CommClosedError
            if isinstance(error, lost) or client.status != "running":
                raise SkycountsError(
                    "the Dask scheduler was lost, or cancelled the work. Finished tasks are kept: "
                    "start a scheduler and run this again, or leave out --scheduler."
                ) from error
            raise


class _Remote(Generic[_Task]):
    """A task's function on a worker. It also returns what the run does not know to be read.

    That includes what earlier tasks read, because a later one may use it without opening it.
    """

    def __init__(self, function: Callable[[_Task], Any], inputs: Inputs, version: str) -> None:
        self._function, self._version, self._known = function, version, inputs.snapshot()
        self._inputs = Inputs(inputs.scratch, self._known)

    def checked(self) -> "_Remote[_Task]":
        if self._version != __version__:
            raise InputError(
                f"a worker has skycounts {__version__}, not {self._version}. Install the same."
            )
        return self

    def __call__(self, task: _Task) -> tuple[Any, dict[str, str]]:
        with self._inputs.recording():
            result = self._function(task)
        states = self._inputs.snapshot()
        return result, {key: states[key] for key in states.keys() - self._known.keys()}


def _run(function: Callable[[_Task], _Result], task: _Task) -> _Result:
    with use_threads(1), single_threaded_blas():
        return function(task)


@contextmanager
def connected(scheduler: str | None) -> Iterator[Any]:
    """A client of the Dask `scheduler`, or None without one."""
    if scheduler is None:
        yield None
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
    # A client that loses its scheduler logs tracebacks, and we say the same in a sentence.
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with client:
            yield client
    finally:
        logger.setLevel(level)


@contextmanager
def workers(
    scheduler: str | None = None, checkpoints: str | Path | None = None
) -> Iterator[Workers]:
    """Choose where the many tasks of a calibration or a survey run.

    Parameters
    ----------
    scheduler
        The address of a Dask scheduler. By default, tasks run on the threads of this machine.
    checkpoints
        A folder in which finished tasks are kept, so that a killed job resumes. They are filed
        under the job's data, models and settings, so no other job takes them.

    Examples
    --------
    >>> with workers() as pool:
    ...     pool.map("squares", lambda: lambda number: number**2, [1, 2, 3], "Squaring")
    [1, 4, 9]
    """
    with connected(scheduler) as client:
        yield Workers(client, Path(checkpoints) if checkpoints else None)
