"""Ctrl-C reaches only the main thread, so simulations on other threads are told to stop through this."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Protocol, TypeVar

T = TypeVar("T")


class Stop(Protocol):
    """A `threading.Event`, or in the lab the page's own."""

    def is_set(self) -> bool: ...


_stop: ContextVar[Stop | None] = ContextVar("stop", default=None)


def stoppable(task: Callable[[], T], stop: Stop) -> T:
    """Run a task whose simulations end soon after `stop` is set."""
    token = _stop.set(stop)
    try:
        return task()
    finally:
        _stop.reset(token)


def check_not_stopped() -> None:
    """Raise if this thread's task is no longer wanted."""
    if (stop := _stop.get()) and stop.is_set():
        raise InterruptedError("the sweep has stopped")
