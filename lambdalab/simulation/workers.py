"""Where tasks run: in this process while that is quickest, on its other cores, or on a Dask cluster."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import joblib
from joblib.parallel import LokyBackend, get_active_backend

from lambdalab.simulation.stopping import stoppable
from lambdalab.support import checks
from lambdalab.support.errors import InputError
from lambdalab.support.progress import count_run

T = TypeVar("T")

START_S = 1.5  # what it takes to start the processes
PARALLEL_FROM_S = 4.0  # two processes repay their start on work longer than this
IMPORTS_S = 1.0  # what the first task may spend on imports, which says nothing of the others
LEAST_TIMED_S = 0.25  # a shorter timing is mostly noise
MOST_THREADS = 8  # each holds the interpreter lock for a few per cent of its time
DASK_BATCHES = 1000  # a Dask task costs the scheduler about a millisecond
CONNECT_TIMEOUT_S = 5


def check_jobs(jobs: int | None) -> None:
    """None leaves the choice to `run_all`, and -1 is one for each core."""
    if jobs is not None and jobs != -1:
        checks.whole(1, jobs=jobs)


def run_all(
    tasks: Iterable[Callable[[], T]], jobs: int | None, receive: Callable[[T], None], compiled: bool = False
) -> None:
    """Hand each task's result to `receive` as it comes. If that raises, or on Ctrl-C, the workers are stopped.

    `jobs`, or a backend set by `joblib.parallel_config`, is obeyed. Otherwise `compiled` tasks, which spend nearly all
    their time in the engine and so without the interpreter lock, take every core; of others, a pilot run tells whether
    processes would pay.
    """
    backend = get_active_backend()[0]
    if hasattr(backend, "client"):
        with backend.retrieval_context():  # inside a Dask worker, this frees its thread
            return _on_dask(backend.client, list(tasks), receive)
    if compiled and _thread_count(jobs):
        return _on_threads(tasks, jobs or -1, receive)
    if _is_left_to_choose():
        if jobs is None and not compiled and not (tasks := _after_pilot(tasks, receive)):
            return None
        jobs = jobs or -1
    return _on_joblib(tasks, jobs, receive)


def in_order(tasks: Sequence[Callable[[], T]], jobs: int | None, compiled: bool = False) -> list[T]:
    """The results of a search's tasks, which may run side by side. The arguments are those of `run_all`."""
    results: dict[int, T] = {}

    def receive(numbered: tuple[int, T]) -> None:
        results[numbered[0]] = numbered[1]
        count_run()

    numbered = [partial(_numbered, number, task) for number, task in enumerate(tasks)]
    if compiled and (threads := _thread_count(jobs)):  # joblib would add 10 ms to each of a search's many steps
        with ThreadPoolExecutor(threads) as pool, _stopping() as stop:
            _collect(pool.map(partial(stoppable, stop=stop), numbered), receive)
    else:
        run_all(numbered, jobs, receive, compiled)
    return [results[number] for number in range(len(tasks))]


def _numbered(number: int, task: Callable[[], T]) -> tuple[int, T]:
    return number, task()


def _is_left_to_choose() -> bool:
    """Whether `joblib.parallel_config` says nothing, and this is no worker of joblib's."""
    backend, configured_jobs = get_active_backend()
    return configured_jobs is None and isinstance(backend, LokyBackend)


def _thread_count(jobs: int | None) -> int:
    """How many threads compiled tasks should get. 0 if threads will not do."""
    count = joblib.effective_n_jobs(int(jobs or -1)) if _is_left_to_choose() else 0
    return count if 1 < count <= MOST_THREADS else 0


def _after_pilot(tasks: Iterable[Callable[[], T]], receive: Callable[[T], None]) -> deque[Callable[[], T]]:
    """Run tasks here until their times show that the rest are worth starting processes for, and return the rest."""
    waiting, done, started_s = deque(tasks), 0, time.monotonic()
    while waiting:
        task = waiting.popleft()
        if done or not waiting:
            receive(task())
        elif _overtaken(task, waiting, receive):
            return deque()
        timed_s = time.monotonic() - started_s - (0 if done else IMPORTS_S)
        if timed_s > LEAST_TIMED_S and len(waiting) > 1 and len(waiting) * timed_s / max(done, 1) > PARALLEL_FROM_S:
            break
        started_s, done = started_s if done else time.monotonic(), done + 1
    return waiting


def _overtaken(first: Callable[[], T], rest: deque[Callable[[], T]], receive: Callable[[T], None]) -> bool:
    """Run the first task here. If it goes on for long, run the rest on processes meanwhile, and return True."""
    ended, patience_s = threading.Event(), IMPORTS_S + max(LEAST_TIMED_S, START_S / len(rest))
    with ThreadPoolExecutor(1) as watcher:
        started = watcher.submit(lambda: None if ended.wait(patience_s) else _start(rest, -1))
        try:
            receive(first())
        except BaseException:
            ended.set()
            _stop(started.result())
            raise
        ended.set()
    if (results := started.result()) is not None:
        _collect(results, receive)
    return results is not None


@contextmanager
def _stopping() -> Iterator[threading.Event]:
    """An event that is set when the block ends, however it ends."""
    stop = threading.Event()
    try:
        yield stop
    finally:
        stop.set()


def _on_threads(tasks: Iterable[Callable[[], T]], jobs: int, receive: Callable[[T], None]) -> None:
    with _stopping() as stop, joblib.parallel_config(backend="threading"):
        _on_joblib((partial(stoppable, task, stop) for task in tasks), jobs, receive)


def _on_joblib(tasks: Iterable[Callable[[], T]], jobs: int | None, receive: Callable[[T], None]) -> None:
    _collect(_start(tasks, jobs), receive)


def _start(tasks: Iterable[Callable[[], T]], jobs: int | None) -> Iterable[T]:
    streams = get_active_backend()[0].supports_return_generator
    parallel = joblib.Parallel(n_jobs=jobs and int(jobs), return_as="generator_unordered" if streams else "list")
    return parallel(joblib.delayed(task)() for task in tasks)


def _collect(results: Iterable[T], receive: Callable[[T], None]) -> None:
    try:
        for result in results:
            receive(result)
    except BaseException:
        _stop(results)
        raise


def _stop(results: object) -> None:
    if isinstance(results, Generator):  # joblib then stops its workers at once, and without a warning
        with suppress(InterruptedError):
            results.throw(InterruptedError())


def _on_dask(client: Any, tasks: list[Callable[[], T]], receive: Callable[[T], None]) -> None:
    """Through Dask's own client: joblib would wait for ever on a task that killed every worker."""
    from distributed import as_completed

    size = 1 + len(tasks) // DASK_BATCHES
    batches = (partial(_in_turn, tasks[first : first + size]) for first in range(0, len(tasks), size))
    futures = [client.submit(batch, pure=False) for batch in batches]
    try:
        for _, results in as_completed(futures, with_results=True):
            for result in results:
                receive(result)
    finally:
        client.cancel(futures)


def _in_turn(tasks: list[Callable[[], T]]) -> list[T]:
    with joblib.parallel_config(backend="sequential"):  # a worker has no cores to spare for a sweep within a sweep
        return [task() for task in tasks]


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Run the sweeps inside the block on the Dask scheduler at this address; with None, change nothing.

    Examples
    --------
    >>> import lambdalab as ll
    >>> with cluster(None):  # or "tcp://127.0.0.1:8786"
    ...     ll.sweep(lambda x: 2 * x, {"x": [1, 2]})["value"].tolist()
    [2, 4]
    """
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask; install it with: pip install 'lambdalab[dask]'") from None
    if not scheduler.strip():
        raise InputError("scheduler: the address is empty; give one such as tcp://127.0.0.1:8786")
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {scheduler} ({error}); give the address that `dask scheduler` prints"
        ) from None
    with client, joblib.parallel_config(backend="dask"):
        yield
