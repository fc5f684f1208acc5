"""The handler's work on each request in turn.

It runs ahead of the clock for as long as nothing else can affect it: up to a call that meets a shared limit, another
function, or a change of settings.
"""

from lambdalab.engine import prefetching
from lambdalab.engine.calendar.clock import SLACK_S
from lambdalab.engine.rules.flows import hold_flows
from lambdalab.engine.rules.quantiles import sample
from lambdalab.engine.rules.random_numbers import DURATION, POISON, RECORD, RECORD_TIME, draw, key_for, uniform
from lambdalab.engine.rules.requests import count_completion, identity_of
from lambdalab.engine.rules.steps import PASSED, PAUSED, RAISED, run_steps
from lambdalab.engine.rules.threads import run_threads
from lambdalab.engine.runtime.primitives import at, count_up_to, hot
from lambdalab.engine.runtime.slabs import take
from lambdalab.engine.runtime.structs import NULL
from lambdalab.engine.state import ERROR, SUCCESS, EnvironmentState, FunctionState, Request, SourceState, as_quota


@hot
def begin_records(source: SourceState, environment: EnvironmentState) -> None:
    if source.poller:
        environment.delivery = environment.batch.deliveries.first
    else:  # its last invocation may have been another source's
        environment.batch, environment.delivery = NULL, NULL
    environment.in_record, environment.timeout_s = False, source.timeout_s
    refill_quotas(source.function, environment)
    if source.keyed:
        environment.in_step = False
        luck = key_for(source.seed, DURATION, identity_of(source, environment.request), environment.run)
        environment.elapsed_s += sample(source.handler.keyed_duration, luck)
        if source.flow_counters:
            hold_flows(environment)


@hot
def refill_quotas(function: FunctionState, environment: EnvironmentState) -> None:
    """Init makes new clients."""
    if function.quotas and (environment.calls - environment.calls_at_reset == 1 or not environment.quotas):
        if not environment.quotas:
            environment.quotas = as_quota(take(function.quotas))
        for place in range(function.step_count):
            at(environment.quotas, place).spent = 0


@hot
def work_on_records(source: SourceState, environment: EnvironmentState, now: float) -> int:
    """Goes on through the requests. PASSED if it got to its end, well or not; else PAUSED or BLOCKED."""
    handler, deadline_s = source.handler, environment.timeout_s + SLACK_S
    while environment.elapsed_s <= deadline_s:
        delivery = environment.delivery
        request = delivery.request if delivery else environment.request
        verdict = PASSED
        if not environment.in_record:
            run = delivery.run if delivery else environment.run
            if handler.record_times:
                environment.elapsed_s += draw(handler.record_times)
            elif handler.keyed_record_time:
                luck = key_for(source.seed, RECORD_TIME, identity_of(source, request), run)
                environment.elapsed_s += sample(handler.keyed_record_time, luck)
            if handler.can_refuse_record or handler.steps:
                environment.luck = key_for(source.seed, RECORD, identity_of(source, request), run)
                environment.step, environment.tries.count = handler.steps, 0
                if handler.can_refuse_record and _is_bad(source, request, environment.luck):
                    environment.step, verdict = NULL, RAISED
        if environment.step and source.keyed:
            verdict = run_threads(source, environment, request, now)
        elif environment.step:
            verdict = run_steps(source, environment, request, now)
        environment.in_record = verdict >= PAUSED
        if verdict >= PAUSED:
            return verdict
        if verdict != PASSED:
            if not handler.reports_failures and environment.outcome == SUCCESS:
                environment.outcome = ERROR
            if handler.stops_at_failure:
                break
        elif environment.outcome == SUCCESS and environment.elapsed_s <= deadline_s:
            count_completion(source, request)
            if delivery:
                delivery.done = True
        if not delivery or not delivery.next:
            break
        environment.delivery = delivery.next
        if source.keyed:
            prefetching.load_backlog(source.poller)
    return PASSED


@hot
def _is_bad(source: SourceState, request: Request, luck: int) -> bool:
    handler = source.handler
    if uniform(luck) < handler.record_error_rate:
        return True
    identity = identity_of(source, request)
    if handler.poison_rate and uniform(key_for(source.seed, POISON, identity, 0)) < handler.poison_rate:
        return True
    listed = count_up_to(handler.poison, handler.poison_count, float(request.number)) if handler.poison_count else 0
    return listed > 0 and handler.poison[listed - 1] == request.number
