"""Turns a scenario into the structs that the compiled engine runs on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lambdalab.aws import limits
from lambdalab.engine import state
from lambdalab.engine.application_state import DependencyState, LinkedStep, TracedRequest
from lambdalab.engine.build_application import Needs, endpoint_fields, join, needs_of, steps_from
from lambdalab.engine.build_workflows import build_workflows
from lambdalab.engine.calendar.calendar_queue import Calendar
from lambdalab.engine.calendar.clock import on_clock
from lambdalab.engine.calendar.tournament import Tournament
from lambdalab.engine.rules.backoff import QuotaState
from lambdalab.engine.rules.counters import Counting, InvocationRow, new_counters
from lambdalab.engine.rules.limits import ConcurrencyPool, RateGrowth, TokenBucket
from lambdalab.engine.rules.quantiles import quantiles_of
from lambdalab.engine.rules.random_numbers import RandomStreams, Supply
from lambdalab.engine.runtime.slabs import Slab
from lambdalab.engine.size import MemoryBudgets
from lambdalab.engine.triggers.build import retry_policy, throttle_bucket, trigger_fields
from lambdalab.model.account import RegionalScaling, allocated
from lambdalab.model.distributions import lowest_of, mean_of
from lambdalab.model.function import Function
from lambdalab.model.scenario import Scenario
from lambdalab.model.triggers import SQS, Async, Batched, Stream, Sync


@dataclass
class Run:
    """A scenario as structs. Its functions and sources are in order of name."""

    scenario: Scenario
    seed: int
    counting: Counting
    record: bool
    supply: Supply
    world: state.World
    needs: dict[str, Needs]  # by function
    unreserved: ConcurrencyPool
    regional_scaling: TokenBucket | None
    gateway: TokenBucket
    budgets: MemoryBudgets = field(default_factory=MemoryBudgets)
    request_slabs: dict[type, Slab] = field(default_factory=dict)
    functions: dict[str, state.FunctionState] = field(default_factory=dict)
    sources: dict[str, state.SourceState] = field(default_factory=dict)
    dependencies: dict[str, DependencyState] = field(default_factory=dict)


def build_run(
    scenario: Scenario,
    seed: int,
    period_s: float,
    record: bool,
    report: Callable[[float], None],
    supply: Supply = iter,
    warmup_s: float = 0,
) -> Run:
    """The functions and their sources, joined to each other and to the limits that they share."""
    account, rule, start_hour = scenario.account, scenario.account.scaling, scenario.start_hour_utc
    set_aside = account.reserved_by_others + sum(
        allocated(one.provisioned_at_start(start_hour), one.reserved) for one in scenario.functions.values()
    )
    units_for_rate = account.concurrency if scenario.platform.shared_rate_cap == "account" else None
    is_regional = isinstance(rule, RegionalScaling)
    run = Run(
        scenario,
        seed,
        Counting(warmup_s, scenario.horizon_s, period_s),
        record,
        supply,
        world=state.World(report, calendar=Calendar(), drain_receives=scenario.drain_receives, next_change_s=math.inf),
        needs=needs_of(scenario),
        unreserved=new_pool(scenario, account.concurrency - set_aside, units_for_rate),
        regional_scaling=TokenBucket(rule.burst, rule.per_minute / 60, rule.refill_every_s) if is_regional else None,  # type: ignore[attr-defined]
        gateway=TokenBucket(account.gateway_burst, account.gateway_rate_per_s),
    )
    run.world.timers = Slab(state.Timer, run.budgets.in_flight)
    for name in sorted(scenario.functions | scenario.workflows):
        _add_function(run, name)
    run.world.arrivals, run.world.source_count = Tournament(list(run.sources.values())), len(run.sources)
    run.dependencies = join(scenario, run.world, run.sources, run.counting, run.budgets)
    if scenario.workflows:
        build_workflows(scenario, run.sources, run.budgets)
    return run


def _add_function(run: Run, name: str) -> None:
    """A workflow is built as a function too, at first."""
    scenario, needs = run.scenario, run.needs[name]
    function = scenario.functions.get(name) or scenario.nodes[name]
    streams, rule = RandomStreams(run.seed, name, run.supply), scenario.account.scaling
    ready = function.provisioned_at_start(scenario.start_hour_utc)
    pool = run.unreserved if function.reserved is None else new_pool(scenario, function.reserved - ready)
    growth, step_ms = rate_growth(scenario, name, pool), 100 if scenario.account.billing == "2020" else 1
    built = run.functions[name] = state.FunctionState(
        seed=streams.key("chances"),
        invocation_rows=Slab(InvocationRow, run.budgets.rows) if run.record else None,
        pool=pool,
        provisioned=new_pool(scenario, ready) if ready or needs.reprovisions else None,
        provisioned_wanted=ready,
        reprovisions=needs.reprovisions,
        scaling=run.regional_scaling or TokenBucket(rule.burst, rule.per_minute / 60),
        rate_growth=growth,
        has_rare_limits=bool(ready or needs.reprovisions or growth),
        is_reserved=function.reserved is not None,
        switched_off=function.reserved == 0,
        billing_step_ms=step_ms,
        billing_steps_per_s=1000 / step_ms,
        init_billed=scenario.account.billing == "today",
        **lifecycle_fields(scenario, function, streams, run.budgets),
    )
    if pings := function.keep_warm:
        built.ping_count, built.ping_every_s, built.ping_s = pings.count, pings.every_s, pings.duration_s
    sources = [_add_source(run, source, built, needs) for source in scenario.sources_of(name)]
    built.first_source = sources[0]
    for number, (source, following) in enumerate(zip(sources, [*sources[1:], None], strict=True)):
        source.number, source.next_source = number, following  # type: ignore[assignment]
        source.counters.keeps_quiet_periods = len(sources) > 1
    _share_steps(run, name)


def _add_source(run: Run, name: str, function: state.FunctionState, needs: Needs) -> state.SourceState:
    """Builds a source of a function, and gives it the next place among the arrivals."""
    scenario, source, budgets = run.scenario, run.scenario.nodes[name], run.budgets
    streams, trigger = RandomStreams(run.seed, name, run.supply), source.trigger
    built = run.sources[name] = state.SourceState(
        place=len(run.sources),
        function=function,
        world=run.world,
        calendar=run.world.calendar,
        counters=new_counters(run.counting, budgets.periods),
        seed=streams.key("chances"),
        traced=needs.traced,
        keyed=needs.keyed,
        traced_or_recorded=needs.traced or run.record,
        rate_capped=not isinstance(trigger, Async),
        horizon_s=scenario.horizon_s,
        end_s=scenario.horizon_s + scenario.drain_s,
        gaps=streams.gaps(scenario.traffic_phases(name), scenario.horizon_s),
        requests=_requests_slab(run, needs, trigger),
        keeps_requests=run.record,
        flow_counters=new_counters(run.counting, budgets.periods) if needs.flows else None,
        dead_letters=state.Lane() if needs.redrives else None,
        **handler_fields(source, needs, streams),
        **trigger_fields(source, scenario, streams, budgets, needs.caller_quotas),
    )
    if isinstance(trigger, Sync) and trigger.gateway:
        built.gateway = run.gateway
        if trigger.api and not trigger.throttle:
            built.throttle = throttle_bucket(scenario.apis[trigger.api], trigger, scenario.platform)
    built.tries_arrivals_at_once = not (needs.traced or built.poller or built.wait_for_free_s)
    return built


def _requests_slab(run: Run, needs: Needs, trigger: object) -> Slab:
    """Sources share one, so that a new request takes memory that has just been in use. Recorded ones are kept apart."""
    kind = TracedRequest if needs.traced else state.SyncRequest if isinstance(trigger, Sync) else state.Request
    if run.record or kind not in run.request_slabs:
        run.request_slabs[kind] = Slab(kind, run.budgets.in_flight, weight=1 + needs.traced)
    return run.request_slabs[kind]


def _share_steps(run: Run, name: str) -> None:
    """Sources that take their function's steps run the same ones, with one rate limit and one retry quota each."""
    function, first_steps = run.functions[name], dict[str, Any]()
    for source in run.scenario.sources_of(name):
        handler = run.sources[source].handler
        handler.steps = first_steps.setdefault(run.scenario.path_of(source, "steps"), handler.steps)
    steps = [step for first in first_steps.values() for step in steps_from(first)]
    for place, step in enumerate(steps):
        step.place = place
    if run.needs[name].step_quotas:
        function.quotas, function.step_count = Slab(QuotaState, run.budgets.environments, len(steps)), len(steps)


def new_pool(scenario: Scenario, units: int, units_for_rate: int | None = None) -> ConcurrencyPool:
    per_s = limits.REQUESTS_PER_UNIT_S * (units_for_rate or units)
    pool = ConcurrencyPool(per_s * scenario.platform.rate_burst_s, per_s)
    pool.units, pool.burst_s = units, scenario.platform.rate_burst_s
    pool.per_s_per_unit = 0 if units_for_rate else limits.REQUESTS_PER_UNIT_S
    return pool


def rate_growth(scenario: Scenario, name: str, pool: ConcurrencyPool) -> RateGrowth | None:
    rule, platform, per_unit = scenario.account.scaling, scenario.platform, limits.REQUESTS_PER_UNIT_S
    sources = [scenario.nodes[source] for source in scenario.sources_of(name)]
    capped = [source for source in sources if not isinstance(source.trigger, Async)]
    if (
        not capped
        or isinstance(rule, RegionalScaling)
        or not platform.scaling_limits_rate
        or pool.per_s <= per_unit * rule.burst
    ):
        return None
    growth = RateGrowth(per_unit * rule.burst, per_unit * rule.per_minute / 60)
    growth.kept_s = growth.review_s = platform.scaled_rate_kept_s
    # It has scaled to as many requests as its warm environments can serve.
    growth.level = max(one.warm_at_start / max(mean_of(one.duration_s) * one.slowdown(), 1e-6) for one in capped)
    return growth


def lifecycle_fields(
    scenario: Scenario, function: Function, streams: RandomStreams, budgets: MemoryBudgets
) -> dict[str, Any]:
    platform, start_s = scenario.platform, function.snapstart.restore_s if function.snapstart else function.init_s
    idle_s, spare_idle_s, lifetime_s, replaced_ahead, _, spare_kept = platform.lifecycle()
    one_idle_limit = spare_idle_s is None
    spare_idle_s = idle_s if spare_idle_s is None else spare_idle_s
    lifecycle = state.LifecycleState(
        environments=Slab(state.EnvironmentState, budgets.environments),
        inits=streams.times("inits", start_s),
        inits_after_reset=streams.times("resets", start_s if platform.reset_restores else function.init_s),
        init_cap_s=limits.RESTORE_CAP_S if function.snapstart else limits.INIT_CAP_S,
        second_init_share=platform.second_init_share,
        lifetimes=streams.lifetimes(lifetime_s),
        remaining_lives=streams.remaining_lives(lifetime_s),
        quiet_limits=streams.times("quiet limits", idle_s),
        quiet_since_s=-1,
        spare_limits=streams.times("spare limits", spare_idle_s),
        spare_terms=streams.terms(spare_kept),
        replaced_ahead=replaced_ahead,
        deployments_s=np.array([*map(on_clock, sorted(function.deploy_at_s)), math.inf]),
        deployment_count=len(function.deploy_at_s),
        warm_at_start=function.warm_at_start,
        snapstart=function.snapstart is not None,
        capped_init_billed=platform.capped_init_billed,
        one_idle_limit=one_idle_limit,
    )
    return {
        "lifecycle": lifecycle,
        "least_idle_s": min(lowest_of(idle_s), lowest_of(spare_idle_s)),
        "least_quiet_s": math.inf if one_idle_limit else lowest_of(idle_s),
        "least_spare_s": lowest_of(spare_idle_s),
    }


def _calls_that_fit(room_mb: float, leak_mb: float) -> float:
    if room_mb < 0:
        return 0.0
    return float(np.floor(room_mb / leak_mb + 1e-9)) if leak_mb else math.inf


def handler_fields(function: Function, needs: Needs, streams: RandomStreams) -> dict[str, Any]:
    """Fields of `state.SourceState`, from a source in the short form."""
    trigger, slowdown = function.trigger, function.slowdown()
    reports_failures = isinstance(trigger, Batched) and trigger.partial_responses
    ordered = isinstance(trigger, Stream) or (isinstance(trigger, SQS) and trigger.fifo_groups is not None)
    streamed, keyed = needs.record_times and not needs.keyed, needs.record_times and needs.keyed
    handler = state.HandlerState(
        first_calls=streams.times("first calls", function.first_call_s),
        record_times=streams.times("records", function.per_record_s, slowdown) if streamed else None,
        keyed_duration=quantiles_of(function.duration_s if needs.keyed else 0, slowdown),
        keyed_record_time=quantiles_of(function.per_record_s, slowdown) if keyed else None,
        can_refuse_record=bool(function.record_error_rate or function.poison_rate or function.poison),
        record_error_rate=function.record_error_rate,
        poison_rate=function.poison_rate,
        poison=np.array(sorted(function.poison), np.float64) if function.poison else None,
        poison_count=len(function.poison),
        steps=_first_step(function, needs.keyed, streams),
        error_rate=function.error_rate,
        crash_rate=function.crash_rate,
        calls_that_fit_in_memory=_calls_that_fit(
            function.memory_mb - (function.memory_used_mb or 0), function.memory_leak_mb
        ),
        calls_that_fit_in_tmp=_calls_that_fit(function.tmp_mb, function.tmp_leak_mb),
        stalls_when_full=function.out_of_memory == "timeout",
        reports_failures=reports_failures,
        stops_at_failure=ordered or not reports_failures,
    )
    fills_up = min(handler.calls_that_fit_in_memory, handler.calls_that_fit_in_tmp) < math.inf
    purposes = {} if needs.keyed else {"durations": "durations", "retry_durations": "retry durations"}
    return {
        **{name: streams.times(purpose, function.duration_s, slowdown) for name, purpose in purposes.items()},
        "handler": handler,
        "timeout_s": function.timeout_s,
        "can_fail": bool(function.error_rate or function.crash_rate or fills_up),
        "works_on_records": bool(
            isinstance(trigger, Batched)
            or function.steps
            or function.per_record_s
            or handler.can_refuse_record
            or needs.keyed
            or needs.step_quotas
        ),
    }


def _first_step(function: Function, keyed: bool, streams: RandomStreams) -> state.StepState | None:
    following: state.StepState | None = None
    for index, step in reversed(list(enumerate(function.steps))):
        fields = endpoint_fields(step) | {
            "next": following,
            "index": index,
            "policy": retry_policy(step.retry),
            "commit_bit": step.commits << index,
            "idempotent": step.idempotency_key,
        }
        if keyed:
            following = LinkedStep(
                latency=quantiles_of(step.latency_s),
                count=quantiles_of(step.count),
                parallel=step.parallel,
                write_units=step.write_units or 0,
                read_units=step.read_units or 0,
                needs_clock=bool(step.parallel > 1 or step.rate_limit_per_s or step.uses),
                **fields,
            )
        else:
            purpose = f"step named {step.name}" if step.name else f"step {index}"
            following = state.StepState(latencies=streams.times(purpose, step.latency_s), **fields)
    return following
