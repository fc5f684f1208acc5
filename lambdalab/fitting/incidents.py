"""Incidents as a scenario's `[[changes]]`, and the test of whether they replay."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lambdalab.engine.size import expected_requests
from lambdalab.fitting.backtest import error_share
from lambdalab.fitting.durations import MIN_TAIL_CALLS, fit_times, stretched, warm_times_s
from lambdalab.model.changes import Change, traffics_of
from lambdalab.model.distributions import mean_of
from lambdalab.model.function import Function, function_of
from lambdalab.model.scenario import Scenario
from lambdalab.model.traffic import DAY_S, HOUR_S
from lambdalab.model.triggers import Sync
from lambdalab.observations.incidents import Incident, Move
from lambdalab.observations.observed import Observed
from lambdalab.observations.settings import proved_timeout_s
from lambdalab.observations.signals import HARM_RATIO
from lambdalab.simulation.simulate import simulate_variant
from lambdalab.support.formats import rounded

MOST_REPLICATIONS = 3  # each is a run of the whole application
LEAD_IN_S = 1_800  # of traffic before an incident, which leaves the environments as it found them
_COUNTERS = {"invocations": "Invocations", "errors": "Errors", "throttles": "Throttles"}


class Replay(NamedTuple):
    """The incidents of some exports on a scenario's clock. `names` are the scenario's for the logged functions."""

    incidents: Sequence[Incident]
    observed: Mapping[str, Observed]
    names: Mapping[str, str]
    origin_s: float  # the Unix time of the scenario's time 0

    @classmethod
    def on(
        cls,
        scenario: Scenario,
        incidents: Sequence[Incident],
        observed: Mapping[str, Observed],
        names: Mapping[str, str],
    ) -> "Replay":
        first_s, hour_s = min(observed[name].first_s for name in names), HOUR_S * scenario.start_hour_utc
        return cls(incidents, observed, names, round(hour_s + DAY_S * round((first_s - hour_s) / DAY_S)))

    def changes(self, scenario: Scenario) -> list[Change]:
        """What came from outside. Throttles and backlogs are not written: the simulation must give those."""
        return [change for incident in self.incidents for change in self._changes(incident, scenario)]

    def notes(self, scenario: Scenario) -> Iterator[str]:
        for incident in self.incidents:
            which = f"The incident of {datetime.fromtimestamp(incident.start_s, UTC):%d %b %H:%M} UTC"
            if any(self._changes(incident, scenario)):
                yield (
                    f"{which} is left out of the fit, and replayed by [[changes]]. To see what would have prevented "
                    "it, run `lambdalab report` on this file. `headroom`, `recommend` and `--traffic` leave it out."
                )
            else:
                yield f"{which} is left out of the fit. It is not replayed, since the exports do not give its cause."

    def backtest(self, scenario: Scenario, seeds: range) -> pd.DataFrame:
        """The logged and the simulated counts of each harmed function, within the incidents that are replayed."""
        longest_s = max(incident.recovered_s - incident.end_s for incident in self.incidents)
        near = scenario.near_incidents(LEAD_IN_S + longest_s)
        runs = [simulate_variant(near, seed, period_s=60).metrics() for seed in seeds[:MOST_REPLICATIONS]]
        metrics, rows = pd.concat(runs), []
        for incident in (one for one in self.incidents if any(self._changes(one, scenario))):
            from_s, until_s = (
                incident.grid.time_s(at) - self.origin_s for at in (incident.run.start, incident.run.stop)
            )
            within = metrics[metrics["time_s"].between(from_s - 30, until_s - 30, "left")]
            for name in (name for name in incident.affected if name in self.names):
                own = within[within["function"] == self.names[name]]
                for counter, metric in _COUNTERS.items():
                    if (logged := incident.count(name, counter)) is not None:  # type: ignore[arg-type]
                        rows.append((self.names[name], f"incident_{counter}", logged, own[metric].sum() / len(runs)))
        table = pd.DataFrame(rows, columns=["function", "quantity", "logged", "fitted"])
        table = table.groupby(["function", "quantity"], sort=False).sum().astype(float)
        return table.assign(fitted_error=error_share(table["fitted"], table["logged"])).round(4)

    def _changes(self, incident: Incident, scenario: Scenario) -> Iterator[Change]:
        if incident.cause == "poison_message":
            yield from self._bad_message(incident, scenario)
            return
        for move in incident.moves:
            at_s, until_s = (incident.grid.time_s(at) - self.origin_s for at in (move.run.start, move.run.stop))
            if move.function in self.names and at_s < scenario.horizon_s:
                name = self.names[move.function]
                if settings := self._settings(move, incident, scenario.functions[name]):
                    values = {f"{name}.{key}": value for key, value in settings.items()}
                    yield Change(at_s=max(at_s, 0), until_s=until_s, set=values, incident=True)

    def _bad_message(self, incident: Incident, scenario: Scenario) -> Iterator[Change]:
        """The message that is due as the incident starts. When it comes is chance, so the change starts at time 0."""
        name, at_s = self.names.get(incident.first.function, ""), incident.start_s - self.origin_s
        if name in scenario.functions and 0 < at_s < scenario.horizon_s and not scenario.missing():
            number = round(expected_requests(scenario.replace(horizon_s=at_s)).get(name, 0))
            until_s = incident.end_s - self.origin_s if incident.is_over else None
            yield Change(at_s=0, until_s=until_s, set={f"{name}.poison": [number]}, incident=True)

    def _follows(self, move: Move, incident: Incident, function: Function) -> bool:
        """Whether the simulation gives a move by itself: by way of a function's calls, its table or its batches."""
        callees = {function_of(step.calls) for step in function.steps if step.calls}
        of_callees = {one.figure for one in incident.moves if self.names.get(one.function) in callees}
        is_spike = incident.cause == "traffic_spike"
        if move.figure == "error_share":
            uses_table = any(step.uses for step in function.steps)
            return bool(of_callees & {"error_share", "throttled_share"}) or (is_spike and uses_table)
        return move.figure in of_callees or (is_spike and getattr(function.trigger, "batch_size", 1) > 1)

    def _settings(self, move: Move, incident: Incident, function: Function) -> dict[str, Any]:
        """The keys of a function that give a move. There are none if it follows from another move."""
        own, calls = incident.signals[move.function], self.observed[move.function].calls
        from_s, until_s = (incident.grid.time_s(at) for at in (move.run.start, move.run.stop))
        calls = calls[(calls.start_s >= from_s) & (calls.start_s < until_s)]
        callees = {function_of(step.calls) for step in function.steps if step.calls}
        if move.figure == "requests":
            has_own = incident.cause == "traffic_spike" and traffics_of(function) and move.usual
            # A caller's request that fails is not tried again by Lambda, so it is traffic too.
            requests = own.requests + np.nan_to_num(own.errors) * isinstance(function.trigger, Sync)
            return {"traffic": rounded(requests[move.run].mean() / move.usual, 3)} if has_own else {}
        if self._follows(move, incident, function):
            return {}
        invocations = np.nansum(own.invocations[move.run])
        if move.figure == "error_share":
            error_rate = np.nansum(own.errors[move.run]) / invocations
            if len(calls):
                are_timeouts = calls.ended("timeout").mean() > error_rate / 2
            else:
                are_timeouts = HARM_RATIO * np.nanmedian(own.duration_s[move.run]) > function.timeout_s
            return {} if are_timeouts else {"error_rate": min(rounded(error_rate, 3), 1 - function.crash_rate)}
        if move.figure != "duration_s":
            return {}

        per_record_s, plain_s = mean_of(function.per_record_s), warm_times_s(calls)
        if len(calls) >= MIN_TAIL_CALLS and not callees and not per_record_s:
            timed_out = int((calls.ended("timeout") & ~calls.ran_init_again).sum())
            return {"duration_s": fit_times(plain_s, timed_out, proved_timeout_s(calls) or function.timeout_s)}
        # Otherwise its own work is stretched to give the mean.
        mean_s = np.nansum((own.duration_s * own.invocations)[move.run]) / invocations
        batch = np.clip(own.requests[move.run].sum() / invocations, 1, getattr(function.trigger, "batch_size", 1))
        work_s = mean_of(function.duration_s) + per_record_s * batch
        factor = (work_s + mean_s - move.usual if callees else mean_s) / max(work_s, 1e-9)
        keys = ("duration_s", "per_record_s") if per_record_s else ("duration_s",)
        return {key: stretched(getattr(function, key), factor) for key in keys}
