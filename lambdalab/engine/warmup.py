"""The end of a warm-up: the counters start again, and the run goes on as it would have."""

import ctypes
import math

from lambdalab.engine.application_state import as_traced
from lambdalab.engine.build import Run
from lambdalab.engine.rules.counters import Counters
from lambdalab.engine.state import SourceState, as_lane

# These number things, or are only ever counted after the warm-up, or are settings. Every other number is reset.
_KEPT = {
    *("requests", "environments", "finished_s"),
    *("busy_s", "environment_s", "provisioned_init_ms"),
    *("period_s", "since_s", "until_s"),
}
_RESET_NUMBERS = [name for name, (_, kind) in Counters.layout.items() if kind in ("int", "float") and name not in _KEPT]
_RESET_ARRAYS = [name for name, (_, kind) in Counters.layout.items() if kind == "Ints"]


def end_warmup(run: Run) -> None:
    """Requests that are under way stay counted, since how they end will be."""
    for source in run.sources.values():
        _reset(source.counters, _ended(source.counters))
        _count_dead_letters(source)
        if source.flow_counters:
            _reset(source.flow_counters, _ended(source.flow_counters))
        if source.use_by_entry is not None:
            source.use_by_entry[:] = 0
    for function in run.functions.values():
        function.first_source.counters.invocations_from_warmup = function.busy
    for dependency in run.dependencies.values():
        _reset(dependency.counters, dependency.counters.requests - dependency.queued)


def _ended(counters: Counters) -> int:
    return int(counters.latencies.sum()) + counters.failed


def _reset(counters: Counters, ended: int) -> None:
    for name in _RESET_ARRAYS:
        getattr(counters, name).fill(0)
    for name in _RESET_NUMBERS:
        setattr(counters, name, 0)
    counters.least_latency_s, counters.ended_in_warmup = math.inf, ended
    counters.in_warmup, counters.period_end_s = False, -math.inf  # so the next event starts a row


def _count_dead_letters(source: SourceState) -> None:
    """One that waits to be redriven has not ended for good."""
    counters = source.counters
    request = source.dead_letters and as_lane(ctypes.addressof(source.dead_letters)).first
    while request:
        counters.ended_in_warmup -= 1
        counters.failed += 1
        counters.dead_letters += 1
        counters.expired += as_traced(request).expired
        request = request.next
