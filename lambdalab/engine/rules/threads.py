"""The steps of a function in an application: calls to other functions, sends, and uses of shared dependencies.

A step starts as many threads as it runs in parallel, and the handler is blocked until all have ended. A thread runs
ahead of the clock where it can. What it sends or calls leaves as an event, so the engine never recurses.
A workflow's Task is such a step too, and its branch stands in for the environment.
"""

import numpy as np

from lambdalab.aws.limits import SQS_BATCH_SIZE
from lambdalab.engine.application_state import (
    UNTRACKED,
    LinkedStep,
    Thread,
    as_linked_step,
    as_message,
    as_thread,
    as_traced,
)
from lambdalab.engine.calendar.calendar_queue import schedule
from lambdalab.engine.calendar.clock import SLACK_S, on_clock
from lambdalab.engine.calendar.events import HANDLER_TIMES_OUT, MESSAGE_ARRIVES, THREAD_GOES_ON, TRY_TIMES_OUT, WAITS
from lambdalab.engine.rules import dependencies
from lambdalab.engine.rules.backoff import ANSWERED, FAILED, REFUSED, TOO_SLOW, begin_try, wait_after
from lambdalab.engine.rules.limits import take_tokens
from lambdalab.engine.rules.quantiles import sample, sample_count
from lambdalab.engine.rules.random_numbers import COUNT, key_for, mixed, uniform
from lambdalab.engine.rules.requests import set_timer
from lambdalab.engine.rules.steps import BLOCKED, PASSED, PAUSED, RAISED, commit_traced, meets_a_change, reach
from lambdalab.engine.runtime.primitives import at, hot, kernel
from lambdalab.engine.runtime.slabs import give_back, take
from lambdalab.engine.runtime.structs import NULL
from lambdalab.engine.state import EnvironmentState, Request, SourceState, as_source
from lambdalab.model.steps import MAX_COUNT

_NEXT_CALL, _NEXT_TRY, _ARRIVING = range(3)  # a thread's stages
_LATENCY, _FAR_END = 1, 2  # what a try's luck decides, besides its failure and the wait after it


@hot
def run_threads(source: SourceState, environment: EnvironmentState, request: Request, now: float) -> int:
    """Goes on from the environment's present step."""
    while environment.step:
        if not environment.in_step:
            if environment.elapsed_s > environment.timeout_s + SLACK_S:
                return RAISED
            if meets_a_change(source, environment.handler_started_s + environment.elapsed_s, now):
                return PAUSED
            start_step(source, environment, request, now)
        if environment.threads:
            watch(source, environment, now)
            return BLOCKED
        environment.in_step = False
        if environment.failed_at_s < np.inf:
            return RAISED
        environment.step = environment.step.next
    return PASSED


@hot
def start_step(source: SourceState, environment: EnvironmentState, request: Request, now: float) -> None:
    step, elapsed_s = as_linked_step(environment.step), environment.elapsed_s
    luck = key_for(source.seed, COUNT, as_traced(request).identity, step.index)  # the same if it runs again
    environment.call_count = sample_count(step.count, luck, float(MAX_COUNT))
    environment.in_step, environment.calls_made, environment.failed_at_s = True, 0, np.inf
    source.world.work_before_report -= environment.call_count >> 2
    for _ in range(min(environment.call_count, step.parallel)):
        thread = as_thread(take(source.world.threads))
        thread.source, thread.environment, thread.request = source, environment, request
        thread.generation, thread.elapsed_s, thread.stage = environment.generation, elapsed_s, _NEXT_CALL
        thread.outer = as_traced(request).caller
        environment.threads += 1
        _run(thread, now)


@hot
def watch(source: SourceState, environment: EnvironmentState, now: float) -> None:
    """Sees that a blocked handler times out. An environment keeps one timer, not one for each invocation."""
    due_s = on_clock(environment.handler_started_s + environment.timeout_s)
    environment.kind, environment.time_s = WAITS, due_s
    if not 0 < environment.watched_s <= due_s:
        environment.watched_s = due_s
        set_timer(source, HANDLER_TIMES_OUT, now, due_s).subject = environment


@hot
def has_timed_out(source: SourceState, environment: EnvironmentState, now: float) -> bool:
    """The environment's timer has fired. If its handler is still blocked and out of time, its threads are dropped."""
    if environment.watched_s != now:
        return False
    environment.watched_s = 0.0
    if not environment.threads:
        return False
    if now < environment.time_s:
        watch(source, environment, now)
        return False
    environment.generation += 1
    environment.threads, environment.elapsed_s = 0, np.inf
    return True


@hot
def go_on(thread: Thread, now: float) -> bool:
    """True if the handler is blocked no longer."""
    environment = thread.environment
    if thread.generation != environment.generation:
        give_back(thread.source.world.threads, thread)
        return False
    _run(thread, now)
    return not environment.threads


@hot
def take_answer(thread: Thread, serial: int, ending: int, now: float) -> bool:
    """False if the thread has had an answer to this try already, such as its own timeout."""
    if thread.serial != serial:
        return False
    thread.serial += 1
    environment = thread.environment
    if thread.generation == environment.generation:
        step = as_linked_step(environment.step)
        thread.elapsed_s = max(thread.elapsed_s, on_clock(now - environment.handler_started_s))
        if step.callee and step.commit_bit and ending in (ANSWERED, TOO_SLOW):
            commit_traced(thread.source, step, thread.request, thread.call == 0, thread.gave_up_on_one)
        _end_try(thread, step, ending)
    return True


@kernel
def _run(thread: Thread, now: float) -> None:
    """Until the thread has to wait, or ends."""
    source, environment = thread.source, thread.environment
    step = as_linked_step(environment.step)
    while thread.elapsed_s <= environment.timeout_s + SLACK_S:
        if thread.stage == _NEXT_CALL and (
            environment.calls_made == environment.call_count or thread.elapsed_s >= environment.failed_at_s
        ):
            break
        time_s = environment.handler_started_s + thread.elapsed_s
        needs_clock = step.needs_clock or bool(step.send_limit) or time_s + SLACK_S >= source.world.next_change_s
        if needs_clock and on_clock(time_s) > now:
            schedule(source.calendar, thread, THREAD_GOES_ON, now, time_s)
            return
        if thread.stage == _NEXT_CALL:
            thread.call, thread.tries.count, thread.gave_up_on_one = environment.calls_made, 0, False
            environment.calls_made += 1
        if thread.stage != _ARRIVING and _begin_try(thread, step, time_s, now):
            continue
        if _arrive(thread, step, max(time_s, now), now):
            return
    environment.elapsed_s = max(environment.elapsed_s, thread.elapsed_s)
    environment.threads -= 1
    give_back(source.world.threads, thread)


@hot
def _begin_try(thread: Thread, step: LinkedStep, time_s: float, now: float) -> bool:
    """The step's own latency and failures, which are all there is to a send. False if the try arrives at once."""
    source, timeout_s = thread.source, step.policy.timeout_s
    source.counters.step_calls += 1
    begin_try(thread.tries)
    thread.luck = mixed(thread.environment.luck, thread.call << 16 | step.index << 10 | thread.tries.count)
    ending = reach(step, time_s, uniform(thread.luck), thread.tries.last_ending == FAILED)
    if step.send_limit and ending == ANSWERED:  # a step's messages are taken to go in batches
        calls = 1 / min(thread.environment.call_count, SQS_BATCH_SIZE)
        ending = ANSWERED if take_tokens(step.send_limit, time_s, calls) else REFUSED
    latency_s = sample(step.latency, mixed(thread.luck, _LATENCY)) + step.delay_s
    goes_further = bool(step.callee) or bool(step.dependency)
    thread.timeout_at_s = thread.elapsed_s + timeout_s
    thread.elapsed_s += min(latency_s, timeout_s)
    if ending == ANSWERED and goes_further and latency_s <= timeout_s:
        thread.stage = _ARRIVING
        return latency_s > 0
    if ending == ANSWERED and not goes_further:
        if step.commit_bit:
            commit_traced(source, step, thread.request, thread.call == 0, thread.gave_up_on_one)
        _post_to_targets(thread, step, max(time_s + latency_s, now), now)
    _end_try(thread, step, TOO_SLOW if latency_s > timeout_s else ending)
    return True


@hot
def _arrive(thread: Thread, step: LinkedStep, time_s: float, now: float) -> bool:
    """The try reaches the function or the dependency. True if the thread now waits for the answer."""
    source, environment = thread.source, thread.environment
    if step.dependency:
        if dependencies.submit(thread, step, mixed(thread.luck, _FAR_END), now):
            _post_to_targets(thread, step, time_s, now)
    elif time_s <= step.callee.end_s:
        thread.retries_errors, thread.only_starts = step.policy.function_errors, step.only_starts
        _post(thread, step.callee, -1, time_s, now)
    else:  # past the drain limit nothing new starts
        _end_try(thread, step, ANSWERED)
        return False
    if thread.timeout_at_s <= environment.timeout_s:
        timer = set_timer(source, TRY_TIMES_OUT, now, max(now, environment.handler_started_s + thread.timeout_at_s))
        timer.subject, timer.attempt = thread, thread.serial
    return True


@hot
def _post_to_targets(thread: Thread, step: LinkedStep, time_s: float, now: float) -> None:
    target, number = step.targets, 0
    while target:
        _post(thread, as_source(target.item), number, time_s, now)
        target, number = target.next, number + 1


@hot
def _post(thread: Thread, target: SourceState, number: int, time_s: float, now: float) -> None:
    """Starts a message on its way to the step's target of this number; or, with -1, a call."""
    source, cause = thread.source, as_traced(thread.request)
    message = as_message(take(source.world.messages))
    message.source, message.flow = target, cause.flow
    message.identity = mixed(thread.luck, _FAR_END + 1 + number)
    message.origin = UNTRACKED
    if cause.origin != UNTRACKED and not target.loops_for_ever:
        message.origin = mixed(cause.origin, thread.call << 38 | thread.environment.step.index << 32 | number + 1)
    message.lineage = cause.lineage if target.loop_number == source.loop_number else 0
    message.caller, message.serial = NULL, thread.serial
    if number < 0:
        message.caller = thread
    cause.flow.open_parts += 1
    cause.flow.references += 1
    schedule(source.calendar, message, MESSAGE_ARRIVES, now, time_s)


@hot
def _end_try(thread: Thread, step: LinkedStep, ending: int) -> None:
    environment = thread.environment
    quota = at(environment.quotas, step.place)
    wait_s = wait_after(thread.tries, step.policy, quota, ending, thread.luck)
    thread.gave_up_on_one |= ending == TOO_SLOW
    thread.stage = _NEXT_TRY if wait_s >= 0 else _NEXT_CALL
    if wait_s >= 0:
        thread.elapsed_s += wait_s
    elif ending != ANSWERED:
        environment.tries.last_ending = ending  # by which a workflow names the error
        environment.failed_at_s = min(environment.failed_at_s, thread.elapsed_s, environment.timeout_s)
