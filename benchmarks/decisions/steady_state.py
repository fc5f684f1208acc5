"""Whether a scenario with steady traffic copes, from long plain runs. It shares no code with the advice."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import lambdalab as ll
from benchmarks.decisions.outcomes import START_S, Outcome, monthly_usd, p99_s, recorded_run

RUNS, REQUESTS, LEAST_S = 3, 25_000, 1_800  # each run is measured over this many requests, and at least this long
# The product's limit on failures is 0.1%. Between these bounds a run is too near a limit to count either way.
CLEARLY_FEW, CLEARLY_MANY = 0.0005, 0.002  # shares of requests
CLEARLY_LEVEL, CLEARLY_GROWING = 0.002, 0.015  # a backlog's growth, as a share of what arrived


class SteadyState(NamedTuple):
    """`outcome` has the first function's p99 and throttles, the worst function's failures and everyone's charges."""

    copes: bool | None  # None near a limit
    backlog_growth: float
    outcome: Outcome
    p99s_s: dict[str, float]  # of every function

    def __str__(self) -> str:
        return f"{self.outcome.failed_share:.2%} fail, and the backlog gains {self.backlog_growth:.1%} of what arrives"


class _Run(NamedTuple):
    failed_share: float  # this and the next two are the worst function's
    troubled_share: float  # failed, throttled or written twice
    backlog_growth: float
    outcome: Outcome
    p99s_s: list[float]


def steady_state(scenario: ll.Scenario) -> SteadyState:
    """It copes if every run clearly does, and fails if most clearly do."""
    rate_per_s = sum(one.traffic.expected_requests(3_600) for one in scenario.functions.values()) / 3_600
    changes = {"horizon_s": START_S + 60 * round(max(REQUESTS / rate_per_s, LEAST_S) / 60), "drain_s": 0}
    # A handler's own errors reach its caller at any load, so they are no part of coping.
    changes |= {f"{name}.error_rate": 0 for name, one in scenario.functions.items() if isinstance(one.trigger, ll.Sync)}
    runs = [_measured(recorded_run(scenario.replace(changes), number)) for number in range(RUNS)]
    failing = [run.failed_share > CLEARLY_MANY or run.backlog_growth > CLEARLY_GROWING for run in runs]
    coping = [run.troubled_share < CLEARLY_FEW and run.backlog_growth < CLEARLY_LEVEL for run in runs]
    copes = True if all(coping) else False if sum(failing) > RUNS / 2 else None
    mean = Outcome(*np.mean([run.outcome for run in runs], axis=0))
    p99s_s = dict(zip(scenario.functions, np.mean([run.p99s_s for run in runs], axis=0), strict=True))
    return SteadyState(copes, float(np.mean([run.backlog_growth for run in runs])), mean, p99s_s)


def _measured(result: ll.Result) -> _Run:
    """The start is left out of every figure."""
    scenario = result.scenario
    requests, calls = result.requests(), result.invocations().query(f"start_s >= {START_S}")
    metrics = result.metrics().query(f"time_s >= {START_S}")
    called = {step.calls for function in scenario.functions.values() for step in function.steps}
    rows = []
    for name, function in scenario.functions.items():
        own, own_calls = requests[requests["function"] == name], calls[calls["function"] == name]
        ended = own[own["ended_s"] >= START_S]
        succeeded = ended[ended["outcome"] == "succeeded"]
        throttles = metrics.loc[metrics["function"] == name, "Throttles"].sum()
        rows.append(
            {
                "requests": len(ended),
                # A call that fails loses nothing by itself: its caller tries again, or fails and is counted.
                "failed_share": 0 if name in called else 1 - len(succeeded) / max(len(ended), 1),
                "throttle_share": throttles / max(throttles + len(own_calls), 1),
                "written_twice_share": ended["double_write"].mean(),
                "growth": _backlog_growth(own, scenario.horizon_s),
                "p99_s": p99_s([result], name),
                "usd": monthly_usd(function, own_calls, scenario.horizon_s - START_S),
            }
        )
    table = pd.DataFrame(rows)
    first, worst, usd = table.iloc[0], table.max(), table["usd"].sum()
    outcome = Outcome(first["requests"], first["p99_s"], first["throttle_share"], worst["failed_share"], usd, usd)
    troubled_share = worst[["failed_share", "throttle_share", "written_twice_share"]].max()
    return _Run(worst["failed_share"], troubled_share, worst["growth"], outcome, list(table["p99_s"]))


def _backlog_growth(requests: pd.DataFrame, horizon_s: float) -> float:
    """The slope of the number of requests that have arrived and not ended, over the rate at which they arrive."""
    times_s = np.linspace(START_S, horizon_s, 100, endpoint=False)
    arrived = np.searchsorted(np.sort(requests["arrived_s"]), times_s)
    ended = np.searchsorted(np.sort(requests["ended_s"].dropna()), times_s)
    rate_per_s = max(arrived[-1] - arrived[0], 1) / (times_s[-1] - times_s[0])
    return float(np.polyfit(times_s, arrived - ended, 1)[0] / rate_per_s)
