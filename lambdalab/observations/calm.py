"""The exports as they would have been without their incidents."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lambdalab.observations.coverage import Interval, union, without
from lambdalab.observations.incidents import PAUSE_S, Incident
from lambdalab.observations.observed import Observed
from lambdalab.observations.reconcile import Observations
from lambdalab.observations.signals import logged_metrics


def passing(incidents: Sequence[Incident]) -> list[Incident]:
    """All but the deployments that were not undone: those are how things are now."""
    return [incident for incident in incidents if incident.is_over or incident.cause != "deployment"]


def disturbed_times(incidents: Sequence[Incident]) -> list[Interval]:
    """An incident starts within a period, and what failed is tried again for a while after it."""
    return union((one.grid.time_s(one.run.start - 1), one.recovered_s + PAUSE_S) for one in incidents)


def without_incidents(observations: Observations, incidents: Sequence[Incident]) -> Observations:
    """Each function loses the calls of its incidents. Calm metrics take their place, so that the day stays whole."""
    functions = dict(observations.functions)
    for name, observed in functions.items():
        own = [one for one in incidents if any(move.function == name for move in one.moves)]
        if times := disturbed_times(own):
            functions[name] = _calm(observed, times)
    metrics = pd.concat([one.metrics.assign(function=name) for name, one in functions.items()], ignore_index=True)
    metrics = metrics.drop(columns="Logged").astype({"function": "category"})
    return observations._replace(functions=functions, metrics=metrics)


def _calm(observed: Observed, times: list[Interval]) -> Observed:
    metrics = observed.metrics
    if metrics.empty and observed.is_whole:  # its own counts then show the pace at the times that are cut out
        metrics = logged_metrics(observed)[["function", "time_s", "period_s", "Invocations"]]
        metrics = metrics.assign(Logged=metrics["Invocations"])
    first_s, last_s = observed.first_s, observed.last_s
    within = [(max(from_s, first_s), min(until_s, last_s)) for from_s, until_s in times]
    calm = [(from_s, until_s) for from_s, until_s in without([(first_s, last_s)], within) if from_s < until_s]
    windows = [
        (max(from_s, low_s), min(until_s, high_s))
        for from_s, until_s in observed.windows or [(first_s, last_s)]
        for low_s, high_s in calm
        if from_s < high_s and until_s > low_s
    ]
    return replace(
        observed,
        calls=observed.calls[~_is_within(observed.calls.start_s, times)],
        metrics=_filled(metrics, times) if len(metrics) else metrics,
        windows=() if observed.sampled else tuple(windows),
    )


def _filled(metrics: pd.DataFrame, times: list[Interval]) -> pd.DataFrame:
    """The periods within these times become copies of the nearest others, idle ones included."""
    period_s = metrics["period_s"].fillna(60).min()
    periods_s = np.arange(metrics["time_s"].min(), metrics["time_s"].max() + period_s / 2, period_s)
    calm_s = periods_s[~_is_within(periods_s, times)]
    parts = [metrics[~_is_within(metrics["time_s"].to_numpy(), times)]]
    for from_s, until_s in times if len(calm_s) else ():
        wanted_s = periods_s[_is_within(periods_s, [(from_s, until_s)])]
        nearest_s = np.sort(calm_s[np.argsort(np.abs(calm_s - (from_s + until_s) / 2))[: len(wanted_s)]])
        copies = pd.DataFrame({"time_s": np.resize(nearest_s, len(wanted_s)), "to_s": wanted_s}).merge(metrics)
        parts.append(copies.assign(time_s=copies["to_s"], Logged=0)[metrics.columns])
    return pd.concat(parts).sort_values("time_s", ignore_index=True)


def _is_within(times_s: np.ndarray, times: list[Interval]) -> np.ndarray:
    return np.searchsorted(np.ravel(times), times_s, "right") % 2 == 1
