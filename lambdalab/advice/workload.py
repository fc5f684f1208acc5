"""How a scenario is run in order to be judged: how warm it starts, how long it warms up, and how long it is watched.

Steady traffic is judged after a warm-up, in a run whose length owes nothing to `horizon_s`. Traffic that repeats is run
in whole cycles. Anything with a date, such as a ramp, a recording or a change, is run as it is written.
"""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lambdalab.engine import size
from lambdalab.model.application import request_time_s
from lambdalab.model.distributions import mean_of
from lambdalab.model.function import function_of
from lambdalab.model.platform import Platform
from lambdalab.model.provisioning import Schedule
from lambdalab.model.scenario import Scenario
from lambdalab.model.traffic import DAY_S, HOUR_S, AtRate, Burst, Daily, Mix, NoTraffic, Poisson, Ramp, Steady, Traffic
from lambdalab.model.triggers import SQS, Batched

RUN_REQUESTS = 30_000  # from outside: enough to see a failed share of 0.1%
RUN_EVENTS = 300_000  # requests and calls in all; a run has more only if it would otherwise be too short
BRIEF_EVENTS, BRIEFEST_SHARE = 200_000, 1 / 6  # a brief run is cut to so many, but to no less than this of its length
MOST_EVENTS = 20_000_000  # in one run that a search chooses to make: a few seconds
SHOWN_EVENTS, SHORTEST_SHOWN_S = 3_000_000, 300.0
EVENTS_IN_A_STATE = 3  # a workflow's state takes about as long to simulate as so many requests
WARMUP_S = 600.0  # about as long as Lambda keeps an idle environment
RECOVERY_S = 1.5 * WARMUP_S  # for a cold start's surplus environments to go, and then for its backlog to clear
SHORTEST_S = 180.0  # for heavy traffic; as long as the retries of an asynchronous event take
BLOCKS_WATCHED = 20  # visibility timeouts; a busy FIFO group takes several to catch up after it was blocked
SHORTEST_CONDENSED_S = 1_800.0
LONGEST_S = 1e8
CONDENSED_STEPS = 1_440
OPENING_S = 60.0  # a recording is taken to have run before at the rate of its first minute
MOST_WARM = 100_000
DRAIN_S, DRAIN_RECEIVES = 25_200.0, 200_000  # work under way gets time to end, but a storm of retries is cut short


class RunDesign(NamedTuple):
    """A scenario that is ready to simulate, the part of it that is not counted, and about how many events it takes."""

    scenario: Scenario
    warmup_s: float
    events: float


class Workload(NamedTuple):
    """The runs by which one scenario is judged.

    `lasting` is the steady-state workload, which shows whether a backlog grows. It is None if `own` is steady itself,
    or if the traffic comes to an end. If `own` is a day or a recording played faster, `whole` plays it at its own pace.
    `recovery_events` are those of `own` that only a start from cold adds.
    """

    own: RunDesign
    lasting: RunDesign | None
    whole: RunDesign | None
    is_steady: bool
    recovery_events: float = 0

    @property
    def events(self) -> float:
        return self.own.events + (self.lasting.events if self.lasting else 0)


class _RunSize(NamedTuple):
    """What sizes a run: how long the scenario takes to settle, the requests to aim for, and whether it is brief."""

    settling_s: float
    requests: float
    is_brief: bool

    @property
    def events(self) -> float:
        return RUN_EVENTS * self.requests / RUN_REQUESTS

    def kept_share(self, events: float) -> float:
        """How much is kept of a run with so many events."""
        return min(max(BRIEF_EVENTS / events, BRIEFEST_SHARE), 1) if self.is_brief else 1


def workload_of(
    scenario: Scenario, flow_s: float, requests: float = RUN_REQUESTS, brief: bool = False, from_cold: bool = False
) -> Workload:
    """`flow_s` is how long most flows take at light load. A run aims for so many `requests` from outside.

    With `from_cold`, steady traffic must first recover from a cold start. A brief run has no time for that.
    """
    # `flow_s` is found with no cap on any Map, and a capped one may take far longer.
    executions_s = (2 * scenario.working_s(name) for name in scenario.workflows)
    settling_s = max(5 * flow_s, _leak_span_s(scenario), _blocking_span_s(scenario), *executions_s)
    cycle_s, wanted = _cycle_s(scenario), _RunSize(settling_s, requests, brief)
    if cycle_s == 0:
        warm = _steady(scenario, wanted)
        own = _started_cold(warm, scenario) if from_cold and not brief else warm
        return Workload(own, None, None, is_steady=True, recovery_events=own.events - warm.events)
    if cycle_s < math.inf:
        whole = _repeating(scenario, cycle_s, wanted)
    elif scenario.horizon_s > DAY_S and any(change.incident for change in scenario.changes):
        days = scenario.near_incidents(DAY_S / 2)  # in a week, an incident's failures would be too few to count
        whole = _design(days, days.horizon_s)
    else:
        whole = _design(scenario, whole_horizon_s(scenario))
    lasting = _steady_state(scenario)
    condensed = _condensed(whole, wanted)
    return Workload(
        condensed or whole,
        _steady(lasting, wanted._replace(requests=requests / 2)) if lasting else None,
        whole if condensed and whole.events <= MOST_EVENTS else None,
        is_steady=False,
    )


def may_not_recover(scenario: Scenario) -> bool:
    """Whether a cold start can do lasting harm. It leaves surplus environments, and each of those keeps a connection.

    The calls that are then refused come back as retries, which can keep those environments alive for ever.
    """
    return any(one.connections is not None for one in scenario.dependencies.values())


def overlong_batches_s(scenario: Scenario) -> dict[str, float]:
    """How long a full batch takes, for each source whose timeout that passes, and that cannot split such a batch.

    Any backlog then fills the batches, which time out and add to the backlog.
    """
    found = {}
    for name, source in scenario.sources().items():
        trigger = source.trigger
        if isinstance(trigger, Batched) and trigger.batch_size > 1 and not getattr(trigger, "bisect", False):
            batch_s = trigger.batch_size * request_time_s(scenario.nodes, scenario.dependencies, name)
            if batch_s > source.timeout_s:
                found[name] = batch_s
    return found


def outside_requests(scenario: Scenario) -> float:
    """About how many requests come from outside within the horizon."""
    return sum(size.outside_requests(scenario, name) for name in scenario.entries())


def events_in(scenario: Scenario) -> float:
    """About how many requests and calls a run takes."""
    states = {name: EVENTS_IN_A_STATE * sum(one.visits().values()) for name, one in scenario.workflows.items()}
    return sum(
        requests * (1 + states.get(name, 0) + sum(mean_of(step.count) for step in scenario.nodes[name].steps))
        for name, requests in size.expected_requests(scenario).items()
    )


def _steady(scenario: Scenario, wanted: _RunSize) -> RunDesign:
    length_s, warmup_s = _lengths_s(scenario, HOUR_S, wanted)
    # A table or an API that starts with no burst allowance shows at once whether its capacity lasts.
    no_burst = {"platform.table_burst_at_start": 0, "platform.gateway_burst_at_start": 0}
    return _design(scenario, warmup_s + length_s, warmup_s, no_burst)


def _started_cold(warm: RunDesign, scenario: Scenario) -> RunDesign:
    """The same run with only the scenario's own environments at its start, and time to recover from that.

    It is watched for as long as an idle environment lasts, since storms of refused connections come and go with those.
    """
    warmup_s, length_s = max(warm.warmup_s, RECOVERY_S), max(warm.scenario.horizon_s - warm.warmup_s, WARMUP_S)
    opening = {f"{name}.warm_at_start": function.warm_at_start for name, function in scenario.functions.items()}
    cold = warm.scenario.replace(opening, horizon_s=warmup_s + length_s)
    return RunDesign(cold, warmup_s, events_in(cold))


def _repeating(scenario: Scenario, cycle_s: float, wanted: _RunSize) -> RunDesign:
    length_s, warmup_s = _lengths_s(scenario, cycle_s, wanted)
    warmup_s = math.ceil(warmup_s / cycle_s) * cycle_s if cycle_s <= HOUR_S else 0
    return _design(scenario, warmup_s + math.ceil(length_s / cycle_s) * cycle_s, warmup_s)


def _lengths_s(scenario: Scenario, span_s: float, wanted: _RunSize) -> tuple[float, float]:
    """How long to watch traffic that repeats within `span_s`, and how long to warm up before that."""
    span = scenario.replace(horizon_s=span_s)
    requests_per_s, events_per_s = (max(count(span) / span_s, 1e-12) for count in (outside_requests, events_in))
    affordable_s = wanted.events / events_per_s
    shortest_s = max(SHORTEST_S, wanted.settling_s)
    length_s = max(min(wanted.requests / requests_per_s, affordable_s, LONGEST_S), shortest_s)
    warmup_s = max(min(WARMUP_S, affordable_s, length_s), shortest_s)
    share = wanted.kept_share((length_s + warmup_s) * events_per_s)
    return max(share * length_s, wanted.settling_s), max(share * warmup_s, wanted.settling_s)


def _design(
    scenario: Scenario, horizon_s: float, warmup_s: float = 0, settings: Mapping[str, Any] | None = None
) -> RunDesign:
    run = {
        "horizon_s": horizon_s,
        "drain_s": max(scenario.drain_s, DRAIN_S),
        "drain_receives": min(scenario.drain_receives, DRAIN_RECEIVES),
    }
    scenario = scenario.replace({**run, **warm_start(scenario), **(settings or {})})
    return RunDesign(scenario, warmup_s, events_in(scenario))


def warm_start(scenario: Scenario) -> dict[str, int]:
    """`warm_at_start` for each function, as the traffic before time 0 would have left it."""
    rates = {name: _opening_rate(traffic) for name, traffic in _traffics(scenario).items()}
    earlier: dict[str, Any] = {
        scenario.path_of(name, "traffic"): Poisson(rate_per_s=rate) for name, rate in rates.items()
    }
    busy = dict.fromkeys(scenario.functions, 0.0)
    for name, requests in size.expected_requests(
        scenario.replace(earlier | {"changes": (), "horizon_s": HOUR_S})
    ).items():
        if function_of(name) in busy:  # by Little's law
            busy[function_of(name)] += requests / HOUR_S * request_time_s(scenario.nodes, scenario.dependencies, name)
    settings = {}
    for name, function in scenario.functions.items():
        peak = min(math.ceil(busy[name] + 3 * math.sqrt(busy[name])), function.reserved or MOST_WARM)
        # One is left beside what is provisioned, since a queue opens with its pollers only if something is warm.
        on_demand = max(peak - function.provisioned_at_start(scenario.start_hour_utc), min(peak, 1))
        if on_demand > function.warm_at_start:
            settings[f"{name}.warm_at_start"] = on_demand
    return settings


def _traffics(scenario: Scenario) -> dict[str, Traffic]:
    """Each entry's traffic, as the run opens."""
    return {name: scenario.traffic_phases(name)[0][1] for name in scenario.entries()}


def _parts(traffic: Traffic) -> Iterator[Traffic]:
    if isinstance(traffic, Mix):
        yield from (part for mixed in traffic.of for part in _parts(mixed))
    else:
        yield traffic


def _opening_rate(traffic: Traffic) -> float:
    """Requests a second just before time 0. A burst, and a ramp from 0, come out of nothing."""
    rate_per_s = 0.0
    for part in _parts(traffic):
        if isinstance(part, Ramp):
            rate_per_s += part.rate_per_s[0]
        elif not isinstance(part, Burst):
            opening_s = max(getattr(part, "period_s", OPENING_S), OPENING_S)
            rate_per_s += part.expected_requests(opening_s) / opening_s
    return rate_per_s


def _lasting_rate(traffic: Traffic, horizon_s: float) -> float:
    """Requests a second in the long run. A ramp holds its last rate, and a recording is taken to repeat.

    So is a ramp of a day or more, which may end in a quiet night.
    """
    rate_per_s = 0.0
    for part in _parts(traffic):
        if isinstance(part, AtRate | Daily):
            rate_per_s += part.rate_per_s
        elif isinstance(part, Ramp):
            span_s = part.span_s()
            rate_per_s += max(part.rate_per_s[-1], part.expected_requests(span_s) / span_s if span_s >= DAY_S else 0)
        elif isinstance(part, Burst):
            rate_per_s += part.size / part.every_s if part.every_s else 0
        else:
            length_s = max(horizon_s, part.span_s())
            rate_per_s += part.expected_requests(length_s) / length_s
    return rate_per_s


def _cycle_s(scenario: Scenario) -> float:
    """How often the scenario repeats: 0 if it never changes, and infinity if it never repeats."""
    cycles = {_cycle_of(part) for traffic in _traffics(scenario).values() for part in _parts(traffic)}
    cycle_s = max([*cycles, DAY_S if _follows_schedule(scenario) else 0])
    return math.inf if _is_dated(scenario) or (_scales_provisioning(scenario) and cycle_s != DAY_S) else cycle_s


def _cycle_of(traffic: Traffic) -> float:
    if isinstance(traffic, AtRate | NoTraffic):
        return 0
    if isinstance(traffic, Daily):
        return DAY_S
    if isinstance(traffic, Burst) and traffic.every_s and traffic.at_s < traffic.every_s:
        return traffic.every_s
    return math.inf


def is_one_off(scenario: Scenario) -> bool:
    """Whether it lasts under a day and does not repeat, as a launch or a short recording does."""
    return _cycle_s(scenario) == math.inf and whole_horizon_s(scenario) < DAY_S


def has_daily_cycle(scenario: Scenario) -> bool:
    """Whether any of its traffic follows the hours of the day."""
    return any(isinstance(part, Daily) for traffic in _traffics(scenario).values() for part in _parts(traffic))


def whole_horizon_s(scenario: Scenario) -> float:
    """The horizon, made long enough for a whole ramp and a first burst, and in whole days if there is a daily cycle."""
    parts = [part for traffic in _traffics(scenario).values() for part in _parts(traffic)]
    late = [
        one for one in parts if isinstance(one, Ramp) or (isinstance(one, Burst) and one.at_s >= scenario.horizon_s)
    ]
    horizon_s = max([scenario.horizon_s, *(one.span_s() for one in late)])
    in_days = has_daily_cycle(scenario) or (_follows_schedule(scenario) and _cycle_s(scenario) == DAY_S)
    return math.ceil(horizon_s / DAY_S) * DAY_S if in_days else horizon_s


def shown_horizon_s(scenario: Scenario) -> float:
    """How long one run should be, to show a scenario: its whole traffic if that is affordable.

    Steady traffic is the same in every minute, so of heavy traffic some minutes are enough.
    """
    whole = scenario.replace(horizon_s=whole_horizon_s(scenario))
    if scenario.missing() or (events := events_in(whole)) <= SHOWN_EVENTS:
        return whole.horizon_s
    if _cycle_s(scenario) or is_part_of_day(scenario, *scenario.functions) or _leak_span_s(scenario):
        return whole.horizon_s if events <= MOST_EVENTS else scenario.horizon_s
    return min(max(whole.horizon_s * SHOWN_EVENTS / events // 60 * 60, SHORTEST_SHOWN_S), scenario.horizon_s)


def is_part_of_day(scenario: Scenario, *functions: str) -> bool:
    """Whether the traffic of any of these is known only for the scenario's hours, which are less than a day."""
    sources = (scenario.sources()[name] for function in functions for name in scenario.sources_of(function))
    return scenario.horizon_s < DAY_S and any("traffic" in source.unknown for source in sources)


def cuts_schedule(scenario: Scenario, function: str) -> bool:
    """Whether a run meets only part of the day of a function's provisioning, and so cannot show what that buys."""
    return isinstance(scenario.functions[function].provisioned, Schedule) and scenario.horizon_s < DAY_S


def _is_dated(scenario: Scenario) -> bool:
    """Whether something other than traffic happens at a given time."""
    timed = any(one.deploy_at_s or one.poison for one in scenario.functions.values())
    return timed or bool(scenario.changes) or any(_outage_paths(scenario))


def _scales_provisioning(scenario: Scenario) -> bool:
    return any(not isinstance(one.provisioned, int) for one in scenario.functions.values())


def _follows_schedule(scenario: Scenario) -> bool:
    """Whether provisioned concurrency follows the hours of a day, all of whose traffic is known."""
    is_scheduled = any(isinstance(one.provisioned, Schedule) for one in scenario.functions.values())
    return is_scheduled and not is_part_of_day(scenario, *scenario.functions)


def _outage_paths(scenario: Scenario) -> Iterator[str]:
    yield from (f"dependencies.{name}.outages" for name, one in scenario.dependencies.items() if one.outages)
    for name, source in scenario.sources().items():
        yield from (scenario.path_of(name, f"steps.{i}.outages") for i, step in enumerate(source.steps) if step.outages)


def _leak_span_s(scenario: Scenario) -> float:
    """How long a leak may take to show, which is the life of an environment. 0 if nothing leaks."""
    if not any(one.memory_leak_mb or one.tmp_leak_mb for one in scenario.functions.values()):
        return 0
    return min(2 * mean_life_s(scenario.platform), DAY_S)


def _blocking_span_s(scenario: Scenario) -> float:
    """How long a FIFO queue must be watched for its backlog to come and go. 0 if none has a handler that fails.

    A message that fails blocks its group for a visibility timeout. In a shorter run, that would pass for growth.
    """
    blocks_s = [
        one.trigger.visibility_timeout_s
        for one in scenario.sources().values()
        if isinstance(one.trigger, SQS) and one.trigger.fifo_groups and (one.error_rate or one.record_error_rate)
    ]
    return min(BLOCKS_WATCHED * max(blocks_s, default=0), HOUR_S)


@lru_cache(maxsize=8)
def mean_life_s(platform: Platform) -> float:
    """How long Lambda keeps an environment that stays busy. Working that out takes a sample, so it is kept."""
    return mean_of(platform.lifecycle().lifetime_s)


def _steady_state(scenario: Scenario) -> Scenario | None:
    """The settings and the rates that the run ends with, kept up. None if the traffic ends.

    Requests are evenly spaced and meet no cold start, so that it asks less than any real traffic of those rates.
    """
    rates = {
        name: _lasting_rate(scenario.versions(name)[-1].traffic, scenario.horizon_s) for name in _traffics(scenario)
    }
    if not any(rates.values()):
        return None
    traffics = {scenario.path_of(name, "traffic"): Steady(rate_per_s=rate) for name, rate in rates.items()}
    final = scenario.replace(
        {phase.owner: phase.settings for phase in scenario.timeline()} | traffics | {"changes": ()}
    )
    undated = {"init_s": 0, "first_call_s": 0, "snapstart": None, "deploy_at_s": (), "poison": ()}
    settings = {f"{name}.{key}": value for name in final.functions for key, value in undated.items()}
    return final.replace(settings | dict.fromkeys(_outage_paths(final), ()))


def _condensed(whole: RunDesign, wanted: _RunSize) -> RunDesign | None:
    """A heavy day or recording played faster, at the same rates. None if it is light, or has bursts or dates."""
    scenario, traffics = whole.scenario, _traffics(whole.scenario)
    events_per_s = max(whole.events, 1) / scenario.horizon_s
    horizon_s = max(min(wanted.events, RUN_EVENTS) / events_per_s, SHORTEST_CONDENSED_S)
    horizon_s = max(horizon_s * wanted.kept_share(horizon_s * events_per_s), 10 * wanted.settling_s)
    factor = scenario.horizon_s / horizon_s
    bursts = [part for traffic in traffics.values() for part in _parts(traffic) if isinstance(part, Burst)]
    keeps_time = _is_dated(scenario) or _scales_provisioning(scenario)
    if factor < 2 or whole.warmup_s or keeps_time or any(_cycle_of(one) > horizon_s / 10 for one in bursts):
        return None
    faster: dict[str, Any] = {
        scenario.path_of(name, "traffic"): Mix(of=[_faster(part, scenario.horizon_s, factor) for part in _parts(one)])
        for name, one in traffics.items()
        if not isinstance(one, NoTraffic)
    }
    platform = scenario.platform  # a table's clocks run faster too, or its burst allowance would hide the peak
    faster |= {
        f"platform.{key}": max(getattr(platform, key) / factor, 1) for key in ("table_burst_s", "table_growth_s")
    }
    return RunDesign(scenario.replace(faster, horizon_s=horizon_s), 0, whole.events / factor)


def _faster(traffic: Traffic, horizon_s: float, factor: float) -> Traffic:
    if isinstance(traffic, AtRate | Burst):
        return traffic
    edges_s = np.linspace(0, horizon_s, CONDENSED_STEPS + 1)
    rates = np.diff([0, *map(traffic.expected_requests, edges_s[1:])]).clip(0) / np.diff(edges_s)
    clumps = {key: getattr(traffic, key) for key in ("clump_size", "clump_spread_s") if hasattr(traffic, key)}
    return Ramp(at_s=np.repeat(edges_s / factor, 2)[1:-1], rate_per_s=np.repeat(rates, 2), **clumps)
