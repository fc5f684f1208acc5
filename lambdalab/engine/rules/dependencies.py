"""A shared dependency: connections or a table's capacity, then a first-come-first-served queue for its workers."""

from lambdalab.engine import prefetching
from lambdalab.engine.application_state import DependencyState, Job, LinkedStep, Thread, as_job, as_traced
from lambdalab.engine.calendar.calendar_queue import schedule
from lambdalab.engine.calendar.clock import on_clock
from lambdalab.engine.calendar.events import DEPENDENCY_TIMER, JOB_ADMITTED, JOB_REFUSED, JOB_SERVED
from lambdalab.engine.rules.backoff import ANSWERED, FAILED, REFUSED
from lambdalab.engine.rules.counters import Period, count_latency, counted_s, open_period
from lambdalab.engine.rules.environments import sweep
from lambdalab.engine.rules.limits import FULL, TOO_FAST
from lambdalab.engine.rules.quantiles import sample
from lambdalab.engine.rules.random_numbers import TABLE_KEY, key_for, mixed, uniform
from lambdalab.engine.rules.requests import drop_reference
from lambdalab.engine.rules.steps import commit_traced, reach
from lambdalab.engine.rules.tables import take_units
from lambdalab.engine.runtime.linked import append, pop
from lambdalab.engine.runtime.primitives import hot, kernel
from lambdalab.engine.runtime.slabs import give_back, take
from lambdalab.engine.state import EnvironmentState, SourceState, as_function

# Idle environments go unnoticed until something looks. That is done this often while connections are being opened,
# and this often, for the metrics, while any is open.
_SWEEP_S, _QUIET_SWEEP_S = 1.0, 10.0


@hot
def _period(dependency: DependencyState, now: float) -> Period:
    counters = dependency.counters
    if now >= counters.period_end_s:
        open_period(counters, now, False, dependency.open, 0)
        counters.period.backlog = dependency.queued
        counters.period.queued = 1  # which keeps the row
    return counters.period


@hot
def submit(thread: Thread, step: LinkedStep, luck: int, now: float) -> bool:
    """Starts a try, and says whether it will be served and succeed. Its answer comes as an event."""
    source, environment, dependency = thread.source, thread.environment, step.dependency
    job = as_job(take(source.world.jobs))
    job.source, job.step, job.caller, job.serial = source, step, thread, thread.serial
    job.luck, job.arrived_s, job.request = mixed(luck, 0), now, thread.request
    job.environment = environment
    if step.commit_bit:
        job.is_first_call, job.is_repeat = thread.call == 0, thread.gave_up_on_one
        job.request.references += 1
    dependency.counters.requests += 1
    _period(dependency, now).invocations += 1
    connected = dependency.proxied or bool(dependency.table) or environment.connections & step.connection_bit != 0
    if not connected and not _connect(environment, step, now):
        _refuse(dependency, job, FULL, now, now)
        return False
    endpoint = dependency.endpoint
    job.ending = reach(endpoint, now, uniform(luck), False)
    if dependency.table and job.ending == ANSWERED and not _has_capacity(thread, step, now):
        job.ending = REFUSED
    if endpoint.is_down:  # a call that hangs is let go once its handler is surely gone
        time_s = now + min(sample(dependency.latency, job.luck) + endpoint.delay_s, environment.timeout_s + 1)
        schedule(source.calendar, job, JOB_REFUSED, now, time_s)
    elif job.ending == REFUSED:
        _refuse(dependency, job, TOO_FAST, now, now + sample(dependency.latency, job.luck))
    elif endpoint.delay_s:
        schedule(source.calendar, job, JOB_ADMITTED, now, now + endpoint.delay_s)
    else:
        admit(job, now)
    return job.ending == ANSWERED


@hot
def _has_capacity(thread: Thread, step: LinkedStep, now: float) -> bool:
    """Every try of a call goes to the same key of the table, even when its request runs again."""
    identity, dependency = as_traced(thread.request).identity, step.dependency
    key_chance = uniform(key_for(thread.source.seed, TABLE_KEY, identity, thread.call << 16 | step.index))
    return take_units(dependency.table, dependency.counters, step.write_units, step.read_units, key_chance, now)


@kernel
def _refuse(dependency: DependencyState, job: Job, cause: int, now: float, time_s: float) -> None:
    dependency.counters.throttles[cause] += 1
    _period(dependency, now).throttles += 1
    job.ending = FAILED if cause == FULL else REFUSED
    schedule(job.source.calendar, job, JOB_REFUSED, now, time_s)


@kernel
def _connect(environment: EnvironmentState, step: LinkedStep, now: float) -> bool:
    dependency = step.dependency
    if now >= dependency.swept_s + _SWEEP_S:
        _sweep_users(dependency, now)
    if dependency.open + dependency.per_environment > dependency.connections:
        return False
    environment.connections |= step.connection_bit
    _open(dependency, dependency.per_environment, now)
    _set_timer(dependency, environment.source, now, now + _QUIET_SWEEP_S)
    return True


@hot
def _open(dependency: DependencyState, count: int, now: float) -> None:
    period = _period(dependency, now)
    dependency.open += count
    period.peak = max(period.peak, dependency.open)


@kernel
def _sweep_users(dependency: DependencyState, now: float) -> None:
    dependency.swept_s = now
    user = dependency.users
    while user:
        sweep(as_function(user.item), now)
        user = user.next


@hot
def _set_timer(dependency: DependencyState, source: SourceState, now: float, time_s: float) -> None:
    if not dependency.timed:
        dependency.timed = True
        schedule(source.calendar, dependency, DEPENDENCY_TIMER, now, time_s)


@kernel
def timer_fired(dependency: DependencyState, now: float) -> None:
    dependency.timed = False
    if dependency.proxied:
        dispatch(dependency, now)
        return
    user = as_function(dependency.users.item).first_source
    if now < user.horizon_s:
        _sweep_users(dependency, now)
        _period(dependency, now)
        if dependency.open:
            _set_timer(dependency, user, now, now + _QUIET_SWEEP_S)


@hot
def admit(job: Job, now: float) -> None:
    dependency = job.step.dependency
    if not dependency.proxied and dependency.busy < dependency.workers and not dependency.queued:
        _serve(dependency, job, now)
        return
    job.borrow_by_s = on_clock(now + dependency.borrow_timeout_s)
    append(dependency.borrowers if dependency.proxied else dependency.waiting, job)
    dependency.queued += 1
    dispatch(dependency, now)
    period = dependency.counters.period
    period.backlog = max(period.backlog, dependency.queued)


@kernel
def dispatch(dependency: DependencyState, now: float) -> None:
    """Hands out the connections and workers that are free."""
    while dependency.borrowers.first:
        job = as_job(dependency.borrowers.first)
        if dependency.open < dependency.connections:
            _open(dependency, 1, now)
            append(dependency.waiting, pop(dependency.borrowers))
        elif job.borrow_by_s <= now:
            dependency.queued -= 1
            _refuse(dependency, as_job(pop(dependency.borrowers)), FULL, now, now)
        else:
            _set_timer(dependency, job.source, now, job.borrow_by_s)
            break
    while dependency.waiting.first and dependency.busy < dependency.workers:
        dependency.queued -= 1
        job = as_job(pop(dependency.waiting))
        _serve(dependency, job, now)
        prefetching.load_jobs(job, as_job(dependency.waiting.first))


@hot
def _serve(dependency: DependencyState, job: Job, now: float) -> None:
    source, counters, period = job.source, dependency.counters, _period(dependency, now)
    end_s = now + sample(dependency.latency, job.luck)
    dependency.busy += 1
    count_latency(counters, now - job.arrived_s)
    period.oldest_s = max(period.oldest_s, now - job.arrived_s)
    counters.busy_s += counted_s(counters, now, end_s)
    if job.step.commit_bit and job.ending == ANSWERED:
        commit_traced(source, job.step, job.request, job.is_first_call, job.is_repeat)
    schedule(source.calendar, job, JOB_SERVED, now, end_s)


@hot
def end_job(job: Job, now: float) -> None:
    """Frees what the job held. Its answer can be read until the next is submitted."""
    dependency = job.step.dependency
    if job.kind == JOB_SERVED:
        dependency.busy -= 1
        dependency.open -= dependency.proxied
        if dependency.queued:
            dispatch(dependency, now)
    if job.step.commit_bit:
        drop_reference(job.source, job.request)
    give_back(job.source.world.jobs, job)
