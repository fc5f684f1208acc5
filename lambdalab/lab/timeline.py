"""Requests landing on environments: the bars of one function's invocations in a window of a run."""

from typing import Any

import numpy as np

from lambdalab import engine
from lambdalab.aws.invocations import COLD_KINDS, OUTCOMES, START_KINDS
from lambdalab.lab.charts import ROUND_TIMES_S, round_time_s
from lambdalab.model.distributions import mean_of
from lambdalab.model.scenario import Scenario
from lambdalab.simulation.result import Result
from lambdalab.simulation.stopping import check_not_stopped
from lambdalab.support.formats import counted, seconds

MOST_ENVIRONMENTS = 60
MOST_BARS = 5_000
_MOST_ROWS = 200_000
# The label and the colour of a bar, by its outcome if it failed, and by its kind of start if not.
_BARS = {
    "warm": ("warm", "warm"),
    **dict.fromkeys((*COLD_KINDS, "reset"), ("cold or reset", "cold")),
    "preinitialised": ("preinitialised", "preinitialised"),
    **dict.fromkeys(("error", "crash", "out_of_memory"), ("error or crash", "error")),
    "timeout": ("timeout", "timeout"),
}


def window_of(result: Result, name: str) -> dict[str, Any]:
    """The window to open with, and the choice of others. It starts where the work does."""
    tally, period_s = result.tallies[name], result.period_s
    invocations = tally.periods["invocations"]
    start_s, span_s, end_s = 0.0, period_s, max(tally.totals["finished_s"], period_s)
    if invocations.any():
        first = int(np.argmax(invocations > 0))
        start_s = round(float(tally.periods["index"][first] * period_s), 6)
        for_forty_s = 40 * (end_s - start_s) / invocations.sum()
        for_a_lane_s = 8 * tally.periods["duration_s"].sum() / invocations.sum()
        span_s = max(for_forty_s, for_a_lane_s, period_s + 2 * mean_of(result.scenario.functions[name].init_s))
    longest_s = round_time_s(end_s)
    span_s = min(round_time_s(span_s), longest_s)
    spans_s = sorted({span_s, *(one for one in ROUND_TIMES_S if one <= longest_s)})
    return {"start_s": start_s, "span_s": span_s, "end_s": end_s, "spans": [(one, seconds(one)) for one in spans_s]}


def timeline_of(scenario: Scenario, seed: int, name: str, start_s: float, span_s: float) -> dict[str, Any]:
    """Bars by label, each as an environment's row, a start and an end. A crowded window is cut short."""
    rows, end_s = engine.invocations_between(
        scenario, seed, name, (start_s, start_s + span_s), _MOST_ROWS, check_not_stopped
    )
    environments, lanes = np.unique(rows["environment"], return_inverse=True)
    shown = min(len(environments), MOST_ENVIRONMENTS)
    lane_of = np.full(len(environments), -1)  # an even sample of them, from the oldest to the newest
    lane_of[np.linspace(0, len(environments) - 1, shown).round().astype(int)] = np.arange(shown)
    lanes = lane_of[lanes]
    starts_s = np.sort(rows["start_s"][lanes >= 0])
    if len(starts_s) > MOST_BARS and starts_s[MOST_BARS] > start_s:
        end_s = float(starts_s[MOST_BARS])
    kept = (lanes >= 0) & (rows["start_s"] < end_s)
    rows, lanes = {key: column[kept] for key, column in rows.items()}, lanes[kept]

    starts, outcomes = np.array(START_KINDS)[rows["start_kind"]], np.array(OUTCOMES)[rows["outcome"]]
    ready_s = np.minimum(rows["start_s"] + np.isin(starts, COLD_KINDS) * rows["init_s"], rows["end_s"])
    bars = {("init", "init"): np.column_stack([lanes, rows["start_s"], ready_s])[ready_s > rows["start_s"]].tolist()}
    handlers, kinds = np.column_stack([lanes, ready_s, rows["end_s"]]), np.where(rows["outcome"], outcomes, starts)
    for kind, look in _BARS.items():
        bars.setdefault(look, []).extend(handlers[kinds == kind].tolist())

    where = (
        counted(shown, "environment")
        if shown == len(environments)
        else f"{shown} of {len(environments):,} environments"
    )
    caption = (
        f"{counted(len(lanes), 'invocation')} on {where}, in the {seconds(end_s - start_s)} from {start_s:,.10g} s."
    )
    return {
        "from_s": start_s,
        "to_s": end_s,
        "lanes": shown,
        "bars": [{"label": label, "colour": colour, "at": at} for (label, colour), at in bars.items() if at],
        "caption": caption + (" The rest of the window is too crowded to draw." if end_s < start_s + span_s else ""),
    }
