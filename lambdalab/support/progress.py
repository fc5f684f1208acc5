"""A progress bar for long work, drawn only where somebody is watching."""

import multiprocessing
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

DELAY_S = 1.0
_runs_bar: ContextVar["tqdm | None"] = ContextVar("runs_bar", default=None)


def progress(total: float | None, description: str, unit: str, show: bool = True) -> tqdm:
    """A bar that appears after a second on a terminal or in a live notebook, and never in a book build or a worker.

    Examples
    --------
    >>> with progress(3, "Sweeping", "run") as bar:
    ...     _ = bar.update(1)
    """
    return tqdm(
        total=total,
        desc=description,
        unit=unit,
        unit_scale=unit == "B" or isinstance(total, float) or (total or 0) >= 10_000,
        delay=DELAY_S,
        miniters=0,  # so that its clock runs even while its count stands still
        leave=False,
        disable=not (show and _watched()),
    )


@contextmanager
def kept_moving(bar: tqdm) -> Iterator[tqdm]:
    """Redraws a bar each second, for work whose steps may be far apart."""
    ended = threading.Event()

    def redraw() -> None:
        while not ended.wait(DELAY_S):
            bar.update(0)

    with bar, ThreadPoolExecutor(1) as drawer:
        if not bar.disable:
            drawer.submit(redraw)
        try:
            yield bar
        finally:
            ended.set()


@contextmanager
def counting_runs(description: str) -> Iterator[None]:
    """A bar for a search, which does not know how many runs it will take. `count_run` moves it on."""
    with kept_moving(progress(None, description, " runs")) as bar:
        token = _runs_bar.set(bar)
        try:
            yield
        finally:
            _runs_bar.reset(token)


def count_run() -> None:
    if (bar := _runs_bar.get()) is not None:
        bar.update()


def _watched() -> bool:
    if multiprocessing.parent_process() is not None:
        return False
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    kernel = getattr(shell, "kernel", None)
    if kernel is not None:
        # A front end with a person at it offers a keyboard; nbclient, which builds the book, does not.
        return bool(kernel.get_parent().get("content", {}).get("allow_stdin"))
    return sys.stderr is not None and sys.stderr.isatty()
