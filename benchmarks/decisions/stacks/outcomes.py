"""What a true stack really does, from long plain runs. It shares no code with the advice."""

import math
from typing import Any, NamedTuple

import numpy as np

import lambdalab as ll
from benchmarks.decisions.outcomes import FIRST_SEED, START_S
from benchmarks.decisions.steady_state import CLEARLY_FEW, CLEARLY_GROWING, CLEARLY_LEVEL, CLEARLY_MANY
from benchmarks.decisions.truths import DAY_S

REQUESTS, LEAST_S = 25_000, 3_600  # a run is measured over so many requests of each route, and at least this long
REPLAYS = 3


class Outcome(NamedTuple):
    """Of a stack that is already running."""

    requests: dict[str, int]  # this and the next are by route
    lost: dict[str, int]
    backlog_growth: float  # the worst queue's or stream's, as a share of what arrived
    p99_s: dict[str, float]  # by function and workflow
    monthly_usd: float

    @property
    def lost_share(self) -> float:
        """The worst route's."""
        return max(self.lost[name] / max(requests, 1) for name, requests in self.requests.items())

    @property
    def copes(self) -> bool | None:
        """None near a limit."""
        if self.lost_share > CLEARLY_MANY or self.backlog_growth > CLEARLY_GROWING:
            return False
        return True if self.lost_share < CLEARLY_FEW and self.backlog_growth < CLEARLY_LEVEL else None

    def __str__(self) -> str:
        return f"{self.lost_share:.2%} fail, and a backlog gains {self.backlog_growth:.1%} of what arrives"


def without_own_errors(scenario: ll.Scenario) -> ll.Scenario:
    """A handler's own errors fail its callers at any load, so they are no part of coping. A batch's use capacity."""
    called = [name for name, one in scenario.functions.items() if isinstance(one.trigger, ll.Sync)]
    return scenario.replace({f"{name}.error_rate": 0 for name in called})


def ordinary_outcome(scenario: ll.Scenario) -> Outcome:
    """Steady traffic after a warm-up, or whole days after a first one."""
    traffics = [scenario.functions[name].traffic for name in _routes(scenario)]
    length_s = max(REQUESTS / min(traffic.rate_per_s for traffic in traffics), LEAST_S)
    unit_s, warmup_s = (DAY_S, DAY_S) if isinstance(traffics[0], ll.Daily) else (60, START_S)
    longer = scenario.replace(horizon_s=warmup_s + unit_s * math.ceil(length_s / unit_s), drain_s=0)
    run = ll.simulate(longer, FIRST_SEED, progress=False, warmup_s=warmup_s)
    totals, flows = run.totals(), run.flow_totals()
    backlogs = {name: tally.backlog() for name, tally in run.tallies.items()}
    start = round(warmup_s / run.period_s) - 1
    return Outcome(
        {name: flows[name]["requests"] for name in _routes(scenario)},
        {name: flows[name]["lost"] for name in _routes(scenario)},
        max((waiting[-1] - waiting[start]) / max(totals[name]["requests"], 1) for name, waiting in backlogs.items()),
        {name: row["latency_p99_s"] for name, row in (totals | run.workflow_totals()).items()},
        sum(usd for items in run.charges(monthly=True).values() for usd in items.values()),
    )


class Harm(NamedTuple):
    """What an incident does, over several runs of it. Each array has a place for each route."""

    requests: np.ndarray
    lost: np.ndarray  # or never finished
    longest_s: float  # the p99.9 of the slowest route's flows


def harm_of(scenario: ll.Scenario) -> Harm:
    runs = [ll.simulate(scenario.replace(drain_s=DAY_S), FIRST_SEED + n, progress=False) for n in range(REPLAYS)]
    flows = [[run.flow_totals()[name] for name in _routes(scenario)] for run in runs]
    requests, completed = (np.sum([[row[key] for row in run] for run in flows], 0) for key in ("requests", "completed"))
    return Harm(requests, requests - completed, float(np.mean([run.latency(0.999).max(axis=None) for run in runs])))


def with_no_limits(scenario: ll.Scenario) -> ll.Scenario:
    """What still fails then is no matter of load."""
    lifted: dict[str, Any] = {"account.concurrency": 100_000}
    for name, function in scenario.functions.items():
        lifted[f"{name}.reserved"] = None
        if isinstance(function.trigger, ll.SQS):
            lifted[f"{name}.trigger.maximum_concurrency"] = None
    return scenario.replace(lifted | {f"dependencies.{name}.table": {} for name in scenario.dependencies})


def _routes(scenario: ll.Scenario) -> list[str]:
    return [name for name, one in scenario.functions.items() if isinstance(one.traffic, ll.Poisson | ll.Daily)]
