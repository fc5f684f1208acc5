"""Whether what a scenario leaves unknown could overturn an answer. Each unknown is tried at both ends of its range."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lambdalab.advice.experiment import Changes
from lambdalab.advice.judge import Judge
from lambdalab.advice.parameters import lifted
from lambdalab.advice.paths import values_of
from lambdalab.advice.search import fewest
from lambdalab.aws import limits
from lambdalab.engine.size import expected_requests
from lambdalab.model.distributions import Distribution, LogNormal, mean_of
from lambdalab.model.function import Function, function_of
from lambdalab.model.scenario import Scenario

ERROR_FACTOR = 1.5  # by which an error rate that a log showed may be too low
NEARLY = 0.99  # of a limit on time: the worst that still keeps within it

# These bear on the price or on the choice of a size. Only `is_resized_blindly` makes one bear on the verdict.
_HARMLESS = {
    *("architecture", "runtime", "qualifier", "tmp_mb", "log_bytes", "log_class", "provisioned"),
    *("memory_mb", "memory_used_mb", "cpu_share", "measured_at_mb", "threads"),
}
_FROM_TEMPLATE = "or give it the template with --template"
_FEW_CALLS = "Its log has too few calls. Fit a longer one, or check duration_s and take this key out of `unknown`."
_SUPPLY = {
    "trigger": f"Run lambdalab fit with --trigger sync, async, sqs or stream, {_FROM_TEMPLATE}.",
    "timeout_s": f"Run lambdalab fit with --timeout SECONDS, {_FROM_TEMPLATE}.",
    "reserved": f"Run lambdalab fit with --reserved COUNT, {_FROM_TEMPLATE}. "
    "If the account's limit throttled it, give --account-concurrency instead.",
    "per_record_s": "Run lambdalab fit with --per-record SECONDS: the time that each further record adds to a batch.",
    "cpu_share": "Give --cpu-share, or cpu_share in the scenario. It is the share of the duration that is spent "
    "computing, which more memory speeds up.",
    "record_error_rate": "Give record_error_rate in the scenario, and do not list it in `unknown`. "
    "It is the share of records that the handler reports as failed.",
    "traffic": "Give its traffic in the scenario, or fit a whole day of its log.",
    "traffic.rate_per_s": "Fit its log with the metrics that count its requests. lambdalab collect gets both.",
    "trigger.filter_share": "Give filter_share on the trigger: the share of events that passes its filter.",
    "trigger.authorizer.tokens": "Give tokens on the authorizer: how many callers' tokens are in use at a time.",
    "trigger.fifo_groups": "Write trigger.fifo_groups = COUNT in the scenario, and do not list it in `unknown`. "
    "It is the number of different MessageGroupId values that the senders use at a time.",
    "trigger.keys": "Write trigger.keys = COUNT in the scenario, and do not list it in `unknown`. "
    "It is the number of different partition keys that the senders use at a time.",
    "trigger.shards": "Write trigger.shards = COUNT in the scenario, and do not list it in `unknown`. "
    "It is the number of open shards that the stream has now.",
    "trigger.routes": "Give routes on the trigger: all of its requests, divided by those of its busiest route.",
    "duration_s": "Give duration_s in the scenario, and do not list it in `unknown`. Or fit more of its log.",
    "duration_s.median": _FEW_CALLS,
    "duration_s.p99": _FEW_CALLS,
    "memory_mb": "Give memory_mb in the scenario, or fit the function's log.",
    "init_s": "Give init_s in the scenario, or fit a log that holds a cold start.",
    "error_rate": "Fit its log together with the Errors metric.",
    "steps": 'Say what each request sends, as in steps = [{ sends = "NAME" }], or fit the metrics that count it.',
}


class Need(NamedTuple):
    """Something that must be supplied: its dotted path, and how to supply it."""

    path: str
    supply: str


class UnknownRange(NamedTuple):
    """One unknown key of a source, and the changes that take it to each end of its range. None is no end."""

    source: str
    key: str
    need: Need
    worst: Changes | None
    best: Changes | None


def need_of(scenario: Scenario, source: str, key: str) -> Need:
    """How to supply one key of a source."""
    or_fit = " Or, if a template has it, run lambdalab fit with --template." if key.startswith("trigger.") else ""
    supply = _SUPPLY.get(key) or f"Give {key} in the scenario, and take it out of `unknown`.{or_fit}"
    return Need(scenario.path_of(source, key), supply)


def cannot_be_run(scenario: Scenario) -> list[Need]:
    """What a scenario lacks before a run of it can say anything."""
    if missing := scenario.missing():
        return [Need(path, f"Give {what}.") for path, what in missing.items()]
    if any(expected_requests(scenario).values()):
        return []
    return [need_of(scenario, name, "traffic") for name, one in scenario.sources().items() if "traffic" in one.unknown]


def unknown_ranges(scenario: Scenario) -> list[UnknownRange]:
    """The unknowns that bear on whether the traffic is served. Those of a source that surely gets none do not."""
    requests, found = expected_requests(scenario), {}
    for name, source in scenario.sources().items():
        if "traffic" in source.unknown and not requests[name]:  # none is only a stand-in
            need = need_of(scenario, name, "traffic")
            found[need.path] = UnknownRange(name, "traffic", need, None, {})
        # Of the traffic, the hours that are known are judged, whatever the rest.
        keys = [key for key in source.unknown if key not in _HARMLESS and key != "traffic"]
        keys += ["cpu_share"] if is_resized_blindly(source) else []
        for key in keys if requests[name] or "traffic.rate_per_s" in source.unknown else ():
            ends = [end and {scenario.path_of(name, k): v for k, v in end.items()} for end in _ends(source, key)]
            if key == "per_record_s":
                ends[0] = _as_one_record(scenario, name)
            need = need_of(scenario, name, key)
            found[need.path] = UnknownRange(name, key, need, *ends)
    for path in scenario.unknown_units():  # a step that does not say takes none, which is the best end
        need = Need(path, "Give write_units or read_units on that step: the capacity that each call takes.")
        found[path] = UnknownRange(path.partition(".")[0], "write_units", need, None, {})
    return list(found.values())


def is_resized_blindly(function: Function) -> bool:
    """Whether its durations were measured at another memory size, and nothing says how the size changes them."""
    is_known = function.cpu_share is not None and "cpu_share" not in function.unknown
    return not is_known and function.measured_at_mb not in (None, function.memory_mb)


def _ends(source: Function, key: str) -> tuple[Changes | None, Changes | None]:
    """The worst and the best that a key may be. The scenario's own value is often one of them."""
    match key:
        case "timeout_s":
            return {key: min(limits.DEFAULT_TIMEOUT_S, source.timeout_s)}, {}
        case "init_s":
            return {key: max(NEARLY * limits.INIT_CAP_S, mean_of(source.init_s))}, {key: 0}
        case "duration_s.p99":
            return _ends_of_few_calls(source.duration_s)
        case "duration_s.median":  # the logged calls show only that the timeout can be kept
            return {"duration_s": NEARLY * source.timeout_s, "first_call_s": 0}, {"duration_s": 0}
        case "first_call_s" if "duration_s.median" in source.unknown:  # whose range holds this one's
            return {}, {key: 0}
        case "first_call_s":
            return {key: source.duration_s}, {key: 0}
        case "per_record_s":  # its worst end is `_as_one_record`
            return {}, {}
        case "cpu_share":
            is_smaller = source.memory_mb < (source.measured_at_mb or 0)
            return {key: int(is_smaller)}, {key: int(not is_smaller)}
        case "record_error_rate":
            return {}, {key: 0}
        case "error_rate":
            return {key: min(ERROR_FACTOR * source.error_rate, 1 - source.crash_rate)}, {}
        case "trigger.max_retries" if source.trigger.kind == "async":  # type: ignore[attr-defined]
            return {key: 0}, {key: limits.ASYNC_MAX_RETRIES}
        case "trigger.filter_share":
            return {key: 1}, {key: 0}
        case "trigger.authorizer.tokens":
            return {key: None}, {key: 1}
        case "trigger.routes":
            return {key: 1}, {}
        case "steps":
            return {}, {f"steps.{index}.count": 0 for index in range(len(source.steps))}
        case "reserved" | "traffic.rate_per_s":
            return None, {}
        case "trigger":  # as a queue it might keep any load from the rest
            return None, {"traffic": source.traffic.scaled(0)}
    return None, None


def _as_one_record(scenario: Scenario, source: str) -> Changes:
    """A logged batch may have held one record, which then took all of its time. So may one in a replayed slowdown."""
    path, worst = scenario.path_of(source, "duration_s"), dict[str, object]()
    for place, duration_s in values_of(scenario, path).items():
        if duration_s:
            worst |= {place: 0, place.removesuffix(path) + scenario.path_of(source, "per_record_s"): duration_s}
    return worst


def _ends_of_few_calls(duration_s: Distribution | float) -> tuple[Changes, Changes]:
    """A few logged calls may have been the quick ones, or the slow ones, by the ratio of their p99 to their median."""
    if isinstance(duration_s, Distribution):
        median_s, p99_s = np.quantile(duration_s.sample(10_000), [0.5, 0.99]).tolist()
        if p99_s > median_s > 0:
            slower = LogNormal(median=p99_s, p99=p99_s**2 / median_s)
            quicker = LogNormal(median=median_s**2 / p99_s, p99=median_s)
            return {"duration_s": slower}, {"duration_s": quicker}
    return {}, {}


def could_overturn(
    judge: Judge, changes: Changes, load: float, copes: bool, among: list[UnknownRange] | None = None
) -> list[Need]:
    """The unknowns at whose other end a variant that `copes` would fail, or one that fails would cope."""
    ranges = unknown_ranges(judge.experiment.scenario) if among is None else among

    def decisive(ends: dict[Need, Changes]) -> list[Need]:
        def overturn(needs: list[Need]) -> bool:
            together = {path: value for need in needs for path, value in ends[need].items()}
            at_that_end = judge.holding_to(today={**judge.objective.today, **together})
            return at_that_end.copes({**changes, **together}, load) != copes

        return list(_decisive(list(ends), overturn))

    worst = {one.need: one.worst for one in ranges if one.worst}
    if copes:
        unbounded = [one.need for one in ranges if one.worst is None]
        needs = [*unbounded, *_unread_limits(judge, changes, load), *decisive(worst)]
        return list({need.path: need for need in needs}.values())  # a source's traffic can be an unread limit too
    best = {one.need: _at_best(judge, one) for one in ranges if one.best != {}}
    return decisive(best) or decisive(worst)  # a slower function spares the table or the database behind it


def _unread_limits(judge: Judge, changes: Changes, load: float) -> Iterator[Need]:
    """The limits that a template has and a run leaves out, if the traffic could meet them."""
    if not (unread := judge.experiment.scenario.unread):
        return
    scenario, sample = judge.experiment.workload(changes, load).own.scenario, judge.experiment.run(changes, load)
    rates: dict[str, float] = defaultdict(float)
    for name, requests in expected_requests(scenario).items():
        rates[function_of(name)] += requests / scenario.horizon_s
    for name in scenario.functions:
        rates[name] = max(rates[name], sample.most("functions", name, "peak_invocations_per_s"))
    yield from (
        Need(one.name, f"{one.what.rstrip('.')}. {one.supply}".strip()) for one in unread if one.may_bind(rates)
    )


def _at_best(judge: Judge, unknown: UnknownRange) -> Changes:
    """With no bound on a key, the source might be as fast and as free of limits as can be."""
    if unknown.best is not None:
        return unknown.best
    own = (one for one in judge.parameters if one.path.startswith(f"{unknown.source.partition('.')[0]}."))
    return lifted(one for one in own if one.role in ("capacity", "timeout", "work"))


def _decisive(needs: list[Need], overturn: Callable[[list[Need]], bool]) -> Iterator[Need]:
    """Some that overturn the answer together, and then others, until what is left cannot."""
    while needs and overturn(needs):
        found = fewest([needs], overturn)
        yield from found
        needs = [need for need in needs if need not in found]
