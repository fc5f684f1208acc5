"""What queues and streams share: lanes of waiting requests, and batches of them."""

from lambdalab.engine.rules.environments import acquire
from lambdalab.engine.rules.invocations import start
from lambdalab.engine.rules.random_numbers import LANE, draw, key_for, uniform
from lambdalab.engine.rules.requests import count_receive, count_run, drop_reference, identity_of
from lambdalab.engine.runtime.linked import append
from lambdalab.engine.runtime.primitives import at, count_up_to, hot, prefetch, prefetch_struct
from lambdalab.engine.runtime.slabs import give_back, take
from lambdalab.engine.runtime.structs import NULL
from lambdalab.engine.state import IN_FLIGHT, Batch, EnvironmentState, Lane, Request, SourceState, as_batch, as_delivery

_LANES_IN_CACHE = 2_048


@hot
def assign_lane(source: SourceState, request: Request) -> Lane:
    poller = source.poller
    request.lane = _lane_for(source, identity_of(source, request)) if poller.lane_count > 1 else 0
    if poller.lane_count > _LANES_IN_CACHE and not (source.traced or poller.lane_shares):  # the next two are known
        prefetch(at(poller.lanes, _lane_for(source, request.number + 1)).first, 0)
        prefetch_struct(at(poller.lanes, _lane_for(source, request.number + 2)))
    return lane_of(source, request)


@hot
def _lane_for(source: SourceState, identity: int) -> int:
    poller, luck = source.poller, uniform(key_for(source.seed, LANE, identity, 0))
    if poller.lane_shares:
        return count_up_to(poller.lane_shares, poller.lane_count - 1, luck)
    return int(poller.lane_count * luck)


@hot
def lane_of(source: SourceState, request: Request) -> Lane:
    return at(source.poller.lanes, request.lane)


@hot
def new_batch(source: SourceState) -> Batch:
    batch = as_batch(take(source.poller.batches))
    batch.source = source
    batch.deliveries.first = NULL
    batch.size = batch.throttles = 0
    return batch


@hot
def add_to_batch(source: SourceState, batch: Batch, request: Request) -> None:
    delivery = as_delivery(take(source.poller.deliveries))
    delivery.request, delivery.done = request, False
    append(batch.deliveries, delivery)
    batch.size += 1
    request.references += 1
    request.state = IN_FLIGHT
    count_receive(source, request)


@hot
def invoke_batch(source: SourceState, batch: Batch, now: float) -> EnvironmentState:
    """The environment that now runs the batch. Null if it was throttled."""
    source.world.work_before_report -= batch.size
    head = batch.deliveries.first.request
    is_new = head.attempts == 1 and not batch.throttles
    duration_s = 0.0 if source.keyed else draw(source.durations if is_new else source.retry_durations)
    environment = acquire(source, now)
    if not environment:
        batch.throttles += 1
        return environment
    delivery = batch.deliveries.first
    while delivery:
        delivery.run = count_run(source, delivery.request)
        delivery = delivery.next
    environment.batch, environment.request = batch, head
    environment.attempt, environment.run = head.attempts, head.runs
    start(source, environment, now, duration_s)
    return environment


@hot
def discard_batch(source: SourceState, batch: Batch) -> None:
    delivery = batch.deliveries.first
    while delivery:
        following = delivery.next
        drop_reference(source, delivery.request)
        give_back(source.poller.deliveries, delivery)
        delivery = following
    give_back(source.poller.batches, batch)
