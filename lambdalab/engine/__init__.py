"""The discrete-event simulator. Start reading at `loop`; the contributors' page of the book has the map."""

import ctypes
import gc
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np

from lambdalab.aws import limits
from lambdalab.engine import loop
from lambdalab.engine.build import Run, build_run
from lambdalab.engine.control import Control
from lambdalab.engine.draw_ahead import DrawAhead, has_spare_core
from lambdalab.engine.runtime import side_module
from lambdalab.engine.size import check_size
from lambdalab.engine.state import as_world
from lambdalab.engine.tally import Columns, Tallies, Tally, tallies_of
from lambdalab.engine.window import WindowPassed, WindowRecorder
from lambdalab.model import steps
from lambdalab.model.scenario import Scenario

__all__ = ["Tally", "as_webassembly", "check_size", "invocations_between", "run", "warm_up"]


def fingerprint(folder: Path) -> bytes:
    """A hash of all that the compiled engine is made from, since Numba's cache misses edits in other files."""
    sources = [*sorted(folder.rglob("*.py")), Path(limits.__file__), Path(steps.__file__)]
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).digest()


_SOURCES = fingerprint(Path(__file__).parent)  # now, so that it is of the code that was imported
_compiling = threading.Lock()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """For work that makes many objects and keeps them, which the garbage collector would scan over and over."""
    pauses = gc.isenabled()
    if pauses:
        gc.disable()
    try:
        yield
    finally:
        if pauses:
            gc.enable()


def _enter(address: int) -> None:
    loop.run(as_world(address))


@cache
def _compiled() -> Callable[[int], None]:
    if sys.platform == "emscripten":
        return side_module.load_entry()
    with _collector_paused():
        from lambdalab.engine.runtime.cache import compile_entry  # loads Numba

        return compile_entry(_enter, _SOURCES)


def as_webassembly() -> bytes:
    """The engine compiled for Pyodide, which expects it at `side_module.PATH`."""
    from lambdalab.engine.runtime.webassembly import compile_side_module  # loads Numba

    return compile_side_module(_enter)


def warm_up() -> Callable[[int], None]:
    """Compile the engine, or load it from the cache, so that workers and timings do not have to. Returns its entry."""
    if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
        return np.errstate(over="ignore")(_enter)  # hashes wrap round, as they do when compiled
    with _compiling:
        return _compiled()


@_collector_paused()
def run(
    scenario: Scenario, seed: int, period_s: float, record: bool, report: Callable[[float], None], warmup_s: float = 0
) -> Tallies:
    """Simulate to the end. `report` is called now and then with the simulated time."""
    with DrawAhead() as ahead:
        built = build_run(scenario, seed, period_s, record, report, ahead.of if has_spare_core() else iter, warmup_s)
        return tallies_of(built, _run_built(built).provisioners)


def invocations_between(
    scenario: Scenario,
    seed: int,
    name: str,
    window_s: tuple[float, float],
    most: int,
    check: Callable[[], None] = lambda: None,
) -> tuple[Columns, float]:
    """One function's invocations that overlap a window, and the window's end, which comes early after about `most`.

    This is the same run as any other with that seed. It goes only as far as it must, and keeps no other rows.
    `check` is called now and then, and may raise to end it.
    """
    recorder = WindowRecorder(scenario, seed, name, window_s, most, check)
    with suppress(WindowPassed):
        _run_built(recorder.run)
    return recorder.rows(), recorder.end_s


def _run_built(built: Run) -> Control:
    control = Control(built)
    if control.agenda:
        built.world.control = control
    warm_up()(ctypes.addressof(built.world))
    return control
