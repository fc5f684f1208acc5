"""The shapes of traffic, and the incidents, that the lab offers: how each is written, and how it is recognised."""

from typing import Any

from lambdalab.model.distributions import mean_of
from lambdalab.model.scenario import Scenario
from lambdalab.model.traffic import DAY_S, Burst, Mix, Ramp, Traffic
from lambdalab.support.errors import InputError
from lambdalab.support.formats import rounded

SHAPES = {
    "poisson": "Steady",
    "spike": "A spike",
    "ramp": "A steady climb",
    "daily": "A daily cycle",
    "burst": "All at once",
    "schedule": "On a schedule",
}
PEAK_TIMES = 5
SLOWER_TIMES = 10
USUAL_HORIZON_S = 600
_BURST_S = 10  # a burst has as many requests as came in this time


def tidy(value: float) -> float:
    return int(value) if (value := rounded(value)).is_integer() else value


def shape_of(traffic: Traffic) -> str:
    """A key of `SHAPES`, or the traffic's own kind if it is none of those."""
    if isinstance(traffic, Ramp) and traffic.rate_per_s[-1] < max(traffic.rate_per_s):
        return "spike"
    if all(isinstance(one, Burst) and one.every_s for one in (traffic.of if isinstance(traffic, Mix) else [traffic])):
        return "schedule"
    return str(getattr(traffic, "kind", ""))


def reshaped(scenario: Scenario, path: tuple[str | int, ...], old: dict[str, Any], shape: str) -> dict[Any, Any]:
    """The edits that give traffic another shape. Its usual rate stays the same."""
    rate = old.get("rate_per_s", old.get("size", _BURST_S) / (old.get("every_s") or _BURST_S))
    rate = tidy((next(filter(None, rate), 0) if isinstance(rate, list | tuple) else rate) or 1)
    horizon_s, edits = scenario.horizon_s, {}
    if shape == "daily":
        edits[("horizon_s",)] = max(horizon_s, DAY_S)
    elif old["kind"] == "daily" and horizon_s == DAY_S:
        edits[("horizon_s",)] = horizon_s = USUAL_HORIZON_S
    every_s = tidy(max(_BURST_S, 1 / rate))
    peak, spike_at_s = tidy(PEAK_TIMES * rate), [tidy(share * horizon_s) for share in (0.3, 0.35, 0.55, 0.6)]
    tables = {
        "poisson": {"kind": "poisson", "rate_per_s": rate},
        "spike": {"kind": "ramp", "at_s": spike_at_s, "rate_per_s": [rate, peak, peak, rate]},
        "ramp": {"kind": "ramp", "at_s": [0, horizon_s], "rate_per_s": [rate, peak]},
        "daily": {"kind": "daily", "rate_per_s": rate, "swing": 0.8},
        "burst": {"kind": "burst", "size": max(round(_BURST_S * rate), 1), "at_s": tidy(0.1 * horizon_s)},
        "schedule": {"kind": "burst", "size": round(every_s * rate), "every_s": every_s},
    }
    return edits | {path: tables[shape]}


def usual_rate(rates: Any) -> float:
    """The rate that a ramp's control stands for: the one that it starts at, or its peak if it starts from nothing."""
    return rates[0] or max(rates)


def ramp_rates(rates: list[float], key: str, value: float) -> list[float]:
    """A ramp's rates with another usual rate, or with its peak at another multiple of that."""
    usual, peak = usual_rate(rates), max(rates)
    if key == "rate_per_s" and value > 0:
        return [value if rate == usual else tidy(rate * value / usual) for rate in rates]
    if key == "peak_times" and value > 1 and peak > usual:
        stretch = (value - 1) * usual / (peak - usual)
        return [tidy(usual + (rate - usual) * stretch) if rate > usual else rate for rate in rates]
    raise InputError(
        "traffic: its usual rate must be above 0, and its peak above 1 times that; or choose another shape"
    )


def incidents(scenario: Scenario) -> dict[str, tuple[str, float]]:
    """Each incident on offer: the path that it sets, with its name and the value that it starts with."""
    found: dict[str, tuple[str, float]] = {}
    parts = [(f"dependencies.{name}", one.latency_s) for name, one in scenario.dependencies.items()]
    parts += [(f"functions.{name}", one.duration_s) for name, one in scenario.functions.items()]
    for owner, time_s in parts:
        table, _, name = owner.partition(".")
        slow, down = ("latency_s", "failure_rate") if table == "dependencies" else ("duration_s", "error_rate")
        found[f"{owner}.{slow}"] = f"{name} slows down", rounded(SLOWER_TIMES * mean_of(time_s or 0), 2) or 1
        found[f"{owner}.{down}"] = f"{name} has an outage", 1
    return found


def incident_in(scenario: Scenario) -> tuple[int, str]:
    """The index of the first change that is one of the `incidents`, and its path. Without one, the next index."""
    offered = incidents(scenario)
    for index, change in enumerate(scenario.changes):
        paths = [scenario.full_path(path) for path in change.set if path != "traffic"]
        if len(change.set) == len(paths) == 1 and paths[0] in offered:
            return index, paths[0]
    return len(scenario.changes), ""


def with_incident(scenario: Scenario, path: str) -> dict[Any, Any]:
    """The edits that add an incident, or put it in the place of the present one. No path takes that one out."""
    index, present = incident_in(scenario)
    if not path:
        return {("changes", index): None} if present else {}
    settings = {path: incidents(scenario)[path][1]}
    if present:
        return {("changes", index, "set"): settings}
    at_s, until_s = tidy(0.4 * scenario.horizon_s), tidy(0.6 * scenario.horizon_s)
    return {("changes", index): {"at_s": at_s, "until_s": until_s, "set": settings}}
