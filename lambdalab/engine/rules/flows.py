"""Flows: an outside request and all that it causes. Each is counted once, as completed or as lost.

A flow is lost as soon as its first request, or one that was sent, is given up for good. A failed call is its caller's
business. It is completed when its last part ends.
"""

from lambdalab.engine.application_state import Flow, Writes, as_flow, as_traced, as_writes
from lambdalab.engine.rules.counters import count_latency
from lambdalab.engine.runtime.primitives import hot
from lambdalab.engine.runtime.slabs import give_back, take
from lambdalab.engine.runtime.structs import NULL
from lambdalab.engine.state import EnvironmentState, Request, SourceState


@hot
def new_flow(entry: SourceState, now: float) -> Flow:
    flow = as_flow(take(entry.world.flows))
    flow.entry, flow.started_s = entry, now
    flow.open_parts = flow.references = 1
    flow.writes, flow.counted = NULL, False
    entry.flow_counters.requests += 1
    return flow


@hot
def end_part(flow: Flow, now: float, lost: bool) -> None:
    flow.open_parts -= 1
    if not flow.counted and (lost or not flow.open_parts):
        flow.counted = True
        if lost:
            flow.entry.flow_counters.failed += 1
        else:
            count_latency(flow.entry.flow_counters, now - flow.started_s)


@hot
def release_flow(source: SourceState, flow: Flow) -> None:
    flow.references -= 1
    if not flow.references:
        while flow.writes:
            writes = flow.writes
            flow.writes = writes.next
            give_back(source.world.writes, writes)
        give_back(source.world.flows, flow)


@hot
def writes_of(source: SourceState, flow: Flow, origin: int) -> Writes:
    """The flow's record for a message and its copies, which starts empty."""
    writes, parent, depth = flow.writes, flow.writes, 0
    while writes:
        if writes.origin == origin:
            return writes
        parent, depth = writes, depth + 1
        writes = writes.odd if origin >> depth & 1 else writes.even
    writes = as_writes(take(source.world.writes))
    writes.origin, writes.committed, writes.twice = origin, 0, False
    writes.next, writes.even, writes.odd = NULL, NULL, NULL
    if not parent:
        flow.writes = writes
        return writes
    writes.next = flow.writes.next
    flow.writes.next = writes
    if origin >> depth & 1:
        parent.odd = writes
    else:
        parent.even = writes
    return writes


@hot
def hold_flows(environment: EnvironmentState) -> None:
    """An invocation is a part of each flow that it works on, even if its request has ended meanwhile."""
    environment.holds_flows = True
    delivery = environment.delivery
    if not delivery:
        as_traced(environment.request).flow.open_parts += 1
    while delivery:
        as_traced(delivery.request).flow.open_parts += 1
        delivery = delivery.next


@hot
def leave_flows(source: SourceState, environment: EnvironmentState, now: float, billed_ms: int) -> None:
    environment.holds_flows = False
    batch = environment.batch
    if not batch:
        _leave(source, environment.request, now, billed_ms, 1)
        return
    delivery = batch.deliveries.first
    while delivery:
        _leave(source, delivery.request, now, billed_ms, batch.size)
        delivery = delivery.next


@hot
def _leave(source: SourceState, request: Request, now: float, billed_ms: int, among: int) -> None:
    flow = as_traced(request).flow
    if source.use_by_entry:
        place = 2 * flow.entry.entry_number
        source.use_by_entry[place] += billed_ms / among
        source.use_by_entry[place + 1] += 1 / among
    end_part(flow, now, False)
