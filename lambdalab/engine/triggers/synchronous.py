"""Synchronous calls, from callers that time out and retry, or from another function's handler.

A caller that gives up does not stop the function. A handler does its own retrying, so each of its tries is a request.
"""

import numpy as np

from lambdalab.engine.application_state import FROM_GATEWAY, as_traced
from lambdalab.engine.calendar.clock import on_clock
from lambdalab.engine.calendar.events import AUTHORIZER_ANSWERS, GIVE_UP, RESUME, TRY_AGAIN
from lambdalab.engine.rules.backoff import (
    ANSWERED,
    FAILED,
    FINAL,
    REFUSED,
    TOO_SLOW,
    QuotaState,
    pay_for_retry,
    refund,
    wait_before,
)
from lambdalab.engine.rules.invocations import answer
from lambdalab.engine.rules.random_numbers import LANE, WAIT, key_for, uniform
from lambdalab.engine.rules.requests import drop_reference, fail, identity_of, set_request_timer, succeed
from lambdalab.engine.runtime.primitives import at, hot, kernel
from lambdalab.engine.runtime.slabs import give_back
from lambdalab.engine.state import (
    ERROR,
    IN_FLIGHT,
    SUCCESS,
    WAITING,
    EnvironmentState,
    Request,
    SourceState,
    as_sync_request,
)


@hot
def is_from_handler(source: SourceState, request: Request) -> bool:
    return source.traced and bool(as_traced(request).caller)


@hot
def call_started(source: SourceState, environment: EnvironmentState, request: Request, now: float) -> None:
    timeout_s = source.policy.timeout_s
    may_outlast = timeout_s < np.inf and (environment.kind == RESUME or environment.time_s > on_clock(now + timeout_s))
    if may_outlast and not is_from_handler(source, request):
        set_request_timer(source, request, GIVE_UP, now, now + timeout_s)


@hot
def call_throttled(source: SourceState, request: Request, now: float) -> None:
    if is_from_handler(source, request):
        answer_caller(source, request, now, REFUSED)
    else:
        retry_or_fail(source, request, now, FAILED if source.gateway else REFUSED)  # a gateway makes it a 5xx


@hot
def callee_finished(source: SourceState, environment: EnvironmentState, request: Request, now: float) -> None:
    ending = ANSWERED if environment.outcome == SUCCESS else FAILED
    if ending == FAILED and not as_traced(request).caller.retries_errors:
        ending = FINAL + environment.outcome - ERROR
    answer_caller(source, request, now, ending)
    drop_reference(source, request)


@kernel
def answer_caller(source: SourceState, request: Request, now: float, ending: int) -> None:
    caller, serial = as_traced(request).caller, as_traced(request).serial
    if now <= source.end_s and ending == ANSWERED:
        succeed(source, request, now)
    elif now <= source.end_s:
        fail(source, request, now, False)
    if serial == FROM_GATEWAY:
        set_request_timer(caller.source, caller.request, AUTHORIZER_ANSWERS, now, now).attempt = ending
        give_back(source.world.threads, caller)
    else:
        answer(caller, serial, ending, now)


@hot
def call_finished(source: SourceState, environment: EnvironmentState, request: Request, now: float) -> None:
    if not _is_awaited(request, environment.attempt):
        return
    policy = source.policy
    if environment.outcome != SUCCESS and policy.function_errors:
        retry_or_fail(source, request, now, FAILED)
        return
    if policy.rationed:
        refund(_quota(source, request), request.attempts, as_sync_request(request).last_cost)
    if environment.outcome == SUCCESS:
        succeed(source, request, now)
    else:
        fail(source, request, now, False)


@hot
def caller_timed_out(source: SourceState, request: Request, attempt: int, now: float) -> None:
    if _is_awaited(request, attempt):
        source.counters.gateway_timeouts += source.gateway_times_out
        retry_or_fail(source, request, now, TOO_SLOW)


@hot
def _is_awaited(request: Request, attempt: int) -> bool:
    return request.state == IN_FLIGHT and request.attempts == attempt


@hot
def _quota(source: SourceState, request: Request) -> QuotaState:
    luck = uniform(key_for(source.seed, LANE, identity_of(source, request), 0))
    return at(source.quotas, int(source.callers * luck))


@hot
def retry_or_fail(source: SourceState, request: Request, now: float, ending: int) -> None:
    if request.attempts >= source.policy.attempts or not _retry(source, request, now, ending):
        fail(source, request, now, False)


@kernel
def _retry(source: SourceState, request: Request, now: float, ending: int) -> bool:
    call, policy = as_sync_request(request), source.policy
    call.last_cost = pay_for_retry(policy, _quota(source, request), ending)
    if call.last_cost < 0:
        return False
    luck = uniform(key_for(source.seed, WAIT, identity_of(source, call), call.attempts))
    last_wait_s = call.last_wait_s if call.attempts > 1 else 0.0
    call.last_wait_s = wait_before(policy, call.attempts - 1, ending, last_wait_s, luck)
    call.state = WAITING
    set_request_timer(source, request, TRY_AGAIN, now, now + call.last_wait_s)
    return True
