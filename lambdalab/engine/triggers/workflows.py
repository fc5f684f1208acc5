"""Step Functions: an execution runs as branches, each of which goes from state to state.

A Task is a step, and `rules/threads.py` runs it. Each move of a branch is an event, so the engine never recurses. When
a fork closes early, its other branches find that out as they next wake. Their calls run on meanwhile, as on AWS.
"""

from lambdalab.aws.limits import HISTORY_EVENTS, OPEN_EXECUTIONS, OPEN_MAP_RUNS
from lambdalab.engine.application_state import UNTRACKED, TracedRequest, as_traced
from lambdalab.engine.calendar.calendar_queue import schedule
from lambdalab.engine.calendar.clock import SLACK_S
from lambdalab.engine.calendar.events import BRANCH_GOES_ON, EXECUTION_TIMES_OUT
from lambdalab.engine.rules.backoff import ANSWERED, FAILED, FINAL, REFUSED, wait_before
from lambdalab.engine.rules.billing import billed_ms
from lambdalab.engine.rules.counters import Period
from lambdalab.engine.rules.invocations import answer
from lambdalab.engine.rules.limits import FULL, TOO_FAST, has_token
from lambdalab.engine.rules.quantiles import sample, sample_count
from lambdalab.engine.rules.random_numbers import PAYLOAD, RECORD, key_for, mixed, uniform
from lambdalab.engine.rules.requests import drop_reference, fail, period_at, set_timer, succeed
from lambdalab.engine.rules.threads import start_step
from lambdalab.engine.runtime.linked import append, pop
from lambdalab.engine.runtime.primitives import at, hot, kernel
from lambdalab.engine.runtime.slabs import give_back, take
from lambdalab.engine.runtime.structs import NULL
from lambdalab.engine.state import SourceState, as_quota
from lambdalab.engine.triggers.synchronous import answer_caller
from lambdalab.engine.workflow_state import (
    CHOICE,
    EXECUTION,
    FAIL,
    HISTORY_FULL,
    MAP,
    NO_ERROR,
    START_REFUSED,
    TASK,
    TIMED_OUT,
    TOO_MANY_FAILURES,
    WAIT,
    Branch,
    ErrorHandler,
    Fork,
    StateNode,
    as_branch,
    as_fork,
    as_workflow,
)

# What a branch does when it next wakes.
_BEGINS, _HAS_MAP_RUN, _IS_ANSWERED, _ENDS = range(4)
_DELAY, _RETRY_WAIT = 1, 2  # what a try's random key decides, besides its call
_EVENTS_FOR_A_STATE = _EVENTS_FOR_AN_ITEM = 2  # in the history: entered and exited; started and ended


@kernel
def start_execution(source: SourceState, request: TracedRequest, now: float) -> None:
    """A request to a workflow starts an execution, unless a quota refuses it."""
    workflow, period = as_workflow(source.workflow), _period(source, now)
    quotas, is_express = workflow.quotas, workflow.execution.is_express
    starts = quotas.express_starts if is_express else quotas.standard_starts
    caller = request.caller
    is_awaited = bool(caller) and not caller.only_starts
    is_limited = not (is_express and is_awaited)  # synchronous Express starts scale on demand
    is_full = not is_express and quotas.open_executions >= OPEN_EXECUTIONS
    if is_full or (is_limited and not has_token(starts, now)):
        source.counters.throttles[FULL if is_full else TOO_FAST] += 1
        period.throttles += 1
        _end_request(source, request, START_REFUSED, now)
        return
    starts.tokens -= is_limited
    quotas.open_executions += not is_express
    _count_open(source, 1, now)
    period.invocations += 1
    if source.use_by_entry:  # its bill is shared out by executions
        for place in range(2):
            source.use_by_entry[2 * request.flow.entry.entry_number + place] += 1
    branch = _new_branch(source, request, 0, key_for(source.seed, RECORD, request.identity, 0))
    branch.fork = NULL
    _enter(branch, workflow.execution, now)
    if caller and not is_awaited:
        request.caller = NULL
        answer(caller, request.serial, ANSWERED, now)


@kernel
def _end_request(source: SourceState, request: TracedRequest, error: int, now: float) -> None:
    if error != NO_ERROR:
        source.counters.outcomes[error] += 1
        _period(source, now).errors += 1
    if request.caller:
        answer_caller(
            source, request, now, ANSWERED if error == NO_ERROR else REFUSED if error == START_REFUSED else FINAL
        )
    elif error == NO_ERROR:
        succeed(source, request, now)
    else:
        fail(source, request, now, False)


@hot
def _period(source: SourceState, now: float) -> Period:
    return period_at(source, now, False)


@hot
def _count_open(source: SourceState, change: int, now: float) -> None:
    """A workflow's backlog is its open executions."""
    period = _period(source, now)
    period.waiting += change
    period.backlog = max(period.backlog, period.waiting)


@hot
def _new_branch(source: SourceState, execution: TracedRequest, place: int, luck: int) -> Branch:
    workflow = as_workflow(source.workflow)
    branch = as_branch(take(workflow.branches))
    if not branch.retries:
        branch.retries = as_quota(take(workflow.retries))
    branch.source, branch.execution, branch.place, branch.luck = source, execution, place, luck
    branch.timeout_s, branch.connections = workflow.execution.timeout_s, -1  # it needs no connection of its own
    return branch


@hot
def _wake(branch: Branch, stage: int, now: float, time_s: float) -> None:
    """Past the drain limit a branch never wakes, so its execution is unfinished."""
    branch.stage = stage
    if time_s <= branch.source.end_s:
        schedule(branch.source.calendar, branch, BRANCH_GOES_ON, now, max(now, time_s))


@hot
def _payload_key(branch: Branch) -> int:
    """For what the data decides, which is the same in a retry and under other settings."""
    return key_for(branch.source.seed, PAYLOAD, branch.execution.identity, branch.place)


@kernel
def go_on(branch: Branch, now: float) -> None:
    if branch.stage == _IS_ANSWERED:
        drop_reference(branch.source, branch.request)
    if now > branch.source.end_s:
        return
    if _is_stopped(branch):
        if branch.stage == _HAS_MAP_RUN:
            _end_map_run(branch.source, now)
        _end_branch(branch, NO_ERROR, True, now)
    elif branch.stage == _IS_ANSWERED:
        _end_task(branch, now)
    elif branch.stage == _ENDS:
        _leave(branch, branch.error, now)
    else:
        _begin(branch, now)


@hot
def _is_stopped(branch: Branch) -> bool:
    fork = branch.fork
    while fork:
        if fork.closed:
            return True
        fork = fork.parent.fork
    return False


@kernel
def _enter(branch: Branch, state: StateNode, now: float) -> None:
    branch.state, branch.place = state, mixed(branch.place, state.index)
    retrier = state.retriers
    while retrier:
        at(branch.retries, retrier.index).spent = 0
        retrier = retrier.next
    if state.kind != EXECUTION:
        branch.fork.execution.history_events += _EVENTS_FOR_A_STATE
        _wake(branch, _BEGINS, now, now + _wait_for_transition(branch, now))
        return
    turn_s = now
    if branch.fork:  # a distributed Map starts its children at a limited rate
        turn_s = max(now, branch.fork.next_start_s)
        branch.fork.next_start_s = turn_s + branch.fork.state.child_gap_s
    _wake(branch, _BEGINS, now, turn_s + sample(state.delay, mixed(branch.luck, _DELAY)))


@hot
def _wait_for_transition(branch: Branch, now: float) -> float:
    """Standard transitions over the account's quota are not refused. They wait their turn."""
    if branch.state.is_express:
        return 0.0
    bucket = as_workflow(branch.source.workflow).quotas.transitions
    is_free = has_token(bucket, now)
    bucket.tokens -= 1
    if is_free:
        return 0.0
    _period(branch.source, now).delayed_transitions += 1
    return -bucket.tokens / bucket.per_s


@hot
def _begin(branch: Branch, now: float) -> None:
    """One try of the branch's state."""
    state = branch.state
    if state.child_gap_s and branch.stage != _HAS_MAP_RUN and not _gets_map_run(branch):
        return
    _period(branch.source, now).transitions += state.transitions
    branch.luck = mixed(branch.luck, 0)
    if state.kind != EXECUTION and not _has_room_in_history(branch.fork.execution, state.history_events, now):
        _wake(branch, _HAS_MAP_RUN if state.child_gap_s else _ENDS, now, now)
    elif state.kind == TASK:
        _call(branch, now)
    elif state.kind == CHOICE:
        path, share = state.paths, uniform(_payload_key(branch))
        while path.next and share >= path.share:
            path, share = path.next, share - path.share
        _enter(branch, path.state, now)
    elif state.kind == WAIT:
        branch.error = NO_ERROR
        _wake(branch, _ENDS, now, now + sample(state.wait, _payload_key(branch)))
    elif state.kind == FAIL:
        _end_branch(branch, state.errors[0], False, now)
    else:
        _fork(branch, now)


@hot
def _has_room_in_history(execution: Fork, events: int, now: float) -> bool:
    """A Standard execution whose history is full fails, and nothing within it can catch that."""
    execution.history_events += events
    if execution.state.is_express or execution.history_events < HISTORY_EVENTS:
        return True
    _close(execution, HISTORY_FULL, now)
    return False


@hot
def _call(branch: Branch, now: float) -> None:
    """Each try of a Task is a request of its own, which a dependency may hold for longer than the branch lasts."""
    source, execution = branch.source, branch.execution
    request = as_traced(take(source.requests))
    request.identity, request.flow, request.lineage = _payload_key(branch), execution.flow, 0
    request.origin = UNTRACKED if execution.origin == UNTRACKED else mixed(execution.origin, branch.place)
    request.references, request.committed, request.written_twice = 1, 0, False
    request.flow.references += 1
    branch.request, branch.step, branch.stage = request, branch.state.step, _IS_ANSWERED
    branch.handler_started_s, branch.elapsed_s, branch.tries.last_ending = now, 0.0, ANSWERED
    start_step(source, branch, request, now)
    if not branch.threads:  # else `invocations.resume` wakes it
        _wake(branch, _IS_ANSWERED, now, now + branch.elapsed_s)


@hot
def _end_task(branch: Branch, now: float) -> None:
    state, end_s = branch.state, now
    branch.error = state.errors[branch.tries.last_ending]
    if state.wait and branch.error == NO_ERROR:
        end_s += sample(state.wait, _payload_key(branch))
        if end_s > branch.handler_started_s + state.timeout_s + SLACK_S:
            end_s, branch.error = branch.handler_started_s + state.timeout_s, TIMED_OUT
    if branch.error == TIMED_OUT:
        _period(branch.source, now).task_timeouts += 1
    _wake(branch, _ENDS, now, end_s + sample(state.delay, mixed(branch.luck, _DELAY)))


@hot
def _leave(branch: Branch, error: int, now: float) -> None:
    """The state has ended. The branch goes on to the next, tries again, or ends."""
    state = branch.state
    if error == NO_ERROR:
        following = state.next
    elif _retries(branch, _first_that_takes(state.retriers, error), now):
        return
    else:
        catcher = _first_that_takes(state.catchers, error)
        following = catcher.state if catcher else state.next
        if not catcher:
            _end_branch(branch, error, False, now)
            return
        _period(branch.source, now).caught_errors += 1
    if following:
        _enter(branch, following, now)
    else:
        _end_branch(branch, NO_ERROR, False, now)


@hot
def _first_that_takes(handler: ErrorHandler, error: int) -> ErrorHandler:
    while handler and not handler.takes[error]:
        handler = handler.next
    return handler


@hot
def _retries(branch: Branch, retrier: ErrorHandler, now: float) -> bool:
    if not retrier:
        return False
    made = at(branch.retries, retrier.index)
    if made.spent + 1 >= retrier.policy.attempts:
        return False
    wait_s = wait_before(retrier.policy, made.spent, FAILED, 0.0, uniform(mixed(branch.luck, _RETRY_WAIT)))
    made.spent += 1
    _period(branch.source, now).retries += 1
    _wake(branch, _BEGINS, now, now + max(wait_s, _wait_for_transition(branch, now)))
    return True


@kernel
def _fork(parent: Branch, now: float) -> None:
    source, state = parent.source, parent.state
    fork = as_fork(take(as_workflow(source.workflow).forks))
    fork.parent, fork.state, fork.next_path = parent, state, state.paths
    fork.execution = fork if state.kind == EXECUTION else parent.fork.execution
    items = sample_count(state.items, _payload_key(parent), state.max_items)
    fork.count = (items + state.batch_size - 1) // state.batch_size
    fork.started = fork.running = fork.failed = 0
    fork.closed, fork.started_s, fork.next_start_s, fork.history_events = False, now, now, 1
    if state.kind == EXECUTION and now + state.timeout_s <= source.end_s:
        timer = set_timer(source, EXECUTION_TIMES_OUT, now, now + state.timeout_s)
        timer.subject, timer.attempt = fork, fork.serial
    for _ in range(min(fork.count, state.concurrency)):
        _start_branch(fork, now)
    if not fork.count:
        _close(fork, NO_ERROR, now)
        give_back(as_workflow(source.workflow).forks, fork)


@kernel
def _start_branch(fork: Fork, now: float) -> None:
    parent, path = fork.parent, fork.next_path
    place, luck = mixed(parent.place, -2 - fork.started), mixed(parent.luck, -2 - fork.started)
    branch = _new_branch(parent.source, parent.execution, place, luck)
    branch.fork = fork
    fork.started, fork.running = fork.started + 1, fork.running + 1
    if path.next:  # a Map has one path for all its items
        fork.next_path = path.next
    if fork.state.kind == MAP and not fork.state.child_gap_s:
        fork.execution.history_events += _EVENTS_FOR_AN_ITEM
    _enter(branch, path.state, now)


@kernel
def _end_branch(branch: Branch, error: int, is_stopped: bool, now: float) -> None:
    source, fork = branch.source, branch.fork
    workflow = as_workflow(source.workflow)
    give_back(workflow.branches, branch)
    if not fork:
        _count_open(source, -1, now)
        workflow.quotas.open_executions -= not workflow.execution.is_express
        _end_request(source, branch.execution, error, now)
        return
    fork.running -= 1
    if not fork.closed:
        state = fork.state
        fork.failed += error != NO_ERROR
        if is_stopped:  # by a fork further out, as its parent will find
            _close(fork, NO_ERROR, now)
        elif fork.failed > min(state.tolerated_count, state.tolerated_share * fork.count + 1e-9):
            _close(fork, TOO_MANY_FAILURES if state.child_gap_s else error, now)
        elif fork.started < fork.count:
            _start_branch(fork, now)
        elif not fork.running:
            _close(fork, NO_ERROR, now)
        if error != NO_ERROR and state.child_gap_s:
            _period(source, now).failed_children += 1
    if not fork.running:
        give_back(workflow.forks, fork)


@kernel
def _close(fork: Fork, error: int, now: float) -> None:
    """The state that forked has ended, well or not."""
    parent, state = fork.parent, fork.state
    fork.closed, fork.serial, parent.error = True, fork.serial + 1, error
    if state.kind == EXECUTION and state.is_express:
        period = _period(parent.source, now)
        period.express_executions += 1
        period.on_demand_ms += billed_ms(parent.source.function, now - fork.started_s)
    if state.child_gap_s:
        _end_map_run(parent.source, now)
    _wake(parent, _ENDS, now, now)


@hot
def execution_timed_out(execution: Fork, serial: int, now: float) -> None:
    if execution.serial == serial:
        _close(execution, TIMED_OUT, now)


@hot
def _gets_map_run(branch: Branch) -> bool:
    """False if the account has too many distributed Maps running, so that this one waits in line."""
    quotas = as_workflow(branch.source.workflow).quotas
    if quotas.open_map_runs < OPEN_MAP_RUNS:
        quotas.open_map_runs += 1
        return True
    append(quotas.waiting, branch)
    return False


@kernel
def _end_map_run(source: SourceState, now: float) -> None:
    quotas = as_workflow(source.workflow).quotas
    if quotas.waiting.first:
        _wake(as_branch(pop(quotas.waiting)), _HAS_MAP_RUN, now, now)
    else:
        quotas.open_map_runs -= 1
