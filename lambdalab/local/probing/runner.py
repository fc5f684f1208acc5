"""Runs a probe's invocations: each within the cap on calls, and the long run in one warm environment."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from statistics import fmean
from typing import Any

from lambdalab.aws.limits import MAX_OPEN_FILES
from lambdalab.local.environment import Environment, Handler, Invocation
from lambdalab.local.host import MB

MAX_CALLS = 3_000
RUN_CALLS = 300  # enough to see a pool of connections level off
LONG_RUN_CALLS = 1_100  # enough to see a hand-written cache of 1,024 entries level off
MAX_GROWTH_BYTES = 1024 * MB
WINDOW = 24  # calls over which growth must be steady
# The rise a call below which growth is not reported. Resident memory moves by whole pages and arenas.
FLOORS = {"tmp": 512, "heap": 512, "resident": 128 * 1024, "descriptors": 0.04, "listeners": 0.04}
FEWEST_CALLS = 9  # over which slight growth means anything
WAIT_S = 2  # for the work that a Node.js handler or its init has left
_PATIENCE_S, _ENOUGH_BYTES = 30, 256 * MB


class OutOfCallsError(Exception):
    """The probe has called the handler as often as it may."""


class Runner:
    """The maker of a probe's environments, which counts its calls against the cap."""

    def __init__(self, handler: Handler, settings: dict[str, Any], on_call: Callable[[], object]) -> None:
        self._handler, self.settings, self._on_call = handler, settings, on_call
        self.calls = self.environments = 0
        self.notes: dict[str, None] = {}
        self.skipped: dict[str, str] = {}

    def skip(self, check: str, reason: str) -> None:
        """Record that a check could not be made, for the verdict."""
        self.skipped.setdefault(check, reason)

    def environment(self, **changes: Any) -> Environment:
        self.environments += 1
        return Environment(self._handler, **self.settings | changes)

    def call(
        self,
        environment: Environment,
        event: Any,
        checks: dict[str, Any] | None = None,
        extra_s: float = 0,
        noted: bool = True,
    ) -> tuple[Invocation, dict[str, Any]]:
        """One invocation, with `extra_s` to make up for the time that its checks cost. Refusals become notes."""
        if self.calls >= MAX_CALLS:
            raise OutOfCallsError
        self.calls += 1
        checks = {"init_wait_s": WAIT_S, **(checks or {})}  # so that a race with init shows only in its own check
        call, seen = environment.inspect(event, environment.timeout_s + extra_s, checks)
        self.notes.update(dict.fromkeys(call.refusals if noted else ()))
        self._on_call()
        return call, seen


@dataclass
class WarmRun:
    """The record of one environment that served the events over and over."""

    calls: list[Invocation] = field(default_factory=list)
    work: list[list[tuple[int, str]]] = field(default_factory=list)  # left running, for each call that was inspected
    used: dict[str, list[int]] = field(default_factory=lambda: {name: [] for name in FLOORS})  # after each call
    growing: set[str] = field(default_factory=lambda: set(FLOORS))
    seen: dict[str, Any] = field(default_factory=dict)  # the latest that each check saw
    heap: dict[str, Any] = field(default_factory=dict)  # the last look, which empties the bounded caches
    extra_s: float = 0  # on the timeout of a call whose memory is traced
    newest_file: str | None = None
    new_keys: list[str] = field(default_factory=list)  # the fields that were new in each event

    def serve(self, runner: Runner, environment: Environment, event: Any, checks: dict[str, Any]) -> None:
        """Make one more call, and record what the environment then holds."""
        call, seen = runner.call(environment, event, checks, self.extra_s if checks["memory"] else 0)
        self.calls.append(call)
        self.seen |= seen
        host = environment.host
        if host.initialised or exhausted(call) == "tmp":
            self.used["tmp"].append(host.tmp_bytes)
        if host.initialised and exhausted(call) != "tmp":
            self.used["resident"].append(host.resident_bytes - seen.get("tracing_bytes", 0))
            self.used["heap"].append(seen.get("heap_bytes", 0))
            self.used["descriptors"].append(host.runtime.open_files())
            self.used["listeners"].append(seen.get("listeners", 0))


def _rises(used: list[int]) -> list[float]:
    """The rise a call from each third of the latest calls to the next. Lows are compared, to ignore passing peaks."""
    size = max(min(max(len(used) // 2, WINDOW), 3 * WINDOW, len(used)) // 3, 1)
    recent = used[-3 * size :]
    lows = [min(recent[start : start + size]) for start in range(0, len(recent), size)]
    return [(later - earlier) / size for earlier, later in pairwise(lows)]


def steady_rate(used: list[int], floor: float) -> float | None:
    """The rise a call, if use was rising to the end."""
    rises = _rises(used)
    return fmean(rises) if rises and min(rises) > floor / 4 and fmean(rises) >= floor else None


def exhausted(call: Invocation) -> str | None:
    """What the call failed for want of: "tmp", "descriptors" or nothing."""
    error = str(call.error).lower()
    if any(words in error for words in ("no space left on device", "file too large", "no usable temporary directory")):
        return "tmp"
    return "descriptors" if "too many open files" in error else None


def run_warm(runner: Runner, environment: Environment, events: Iterator[Any], period: int, most_calls: int) -> WarmRun:
    """Serve events, of which `period` make one round, for as long as anything in the environment keeps growing."""
    result, host, start_s = WarmRun(), environment.host, time.monotonic()
    helpers: set[int] = set()
    for number, event in enumerate(islice(events, most_calls)):
        # The first round fills caches and makes lazy imports; tracing it would be slow and prove nothing.
        checks = {"threads": number < WINDOW, "memory": number >= period}
        result.serve(runner, environment, event, checks)
        call = result.calls[-1]
        if not checks["memory"]:
            result.extra_s = max(result.extra_s, min(2 + 30 * call.duration_ms / 1000, 10 * environment.timeout_s))
        if not host.initialised or exhausted(call) or (number == 0 and call.error):
            return result
        if checks["threads"]:
            running = host.runtime.helpers()
            new = [(pid, f"the process {name}") for pid, name in running.items() if pid not in helpers and number]
            result.work.append([*map(tuple, result.seen["work"]), *new])
            helpers = set(running)
        if number >= period + WINDOW:
            result.growing = {name for name in result.growing if fmean(_rises(result.used[name])) >= FLOORS[name]}
        grown_bytes = max(used[-1] - used[0] for used in result.used.values())
        enough = time.monotonic() - start_s > _PATIENCE_S or (grown_bytes > _ENOUGH_BYTES and number >= WINDOW)
        piling_up = bool(result.work) and all(result.work)  # work left running holds memory, and is its own finding
        enough |= number + 1 >= RUN_CALLS and (bool(result.growing - {"heap", "resident"}) or piling_up)
        # Stop short of the limit: a handler that catches the error would seem to level off there.
        descriptors = result.used["descriptors"]
        near_limit = descriptors[-1] + 2 * (descriptors[-1] - descriptors[0]) / max(number, 1) > 0.95 * MAX_OPEN_FILES
        enough = enough and number >= period + FEWEST_CALLS
        if not result.growing or grown_bytes > MAX_GROWTH_BYTES or enough or (near_limit and number > 1):
            break
    result.newest_file = host.runtime.newest_file()
    if result.growing & {"heap", "resident"}:
        result.heap = runner.call(environment, event, {"memory": True, "caches": True}, result.extra_s + 30)[1]
    return result
