"""The requests that came to each part of an application, period by period, on one grid."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lambdalab.fitting.counted_traffic import messages_of, offered_of
from lambdalab.fitting.estimates import column
from lambdalab.fitting.function import FunctionFit
from lambdalab.fitting.traffic import is_counted, requests_s
from lambdalab.fitting.window import Window
from lambdalab.model.function import Function
from lambdalab.model.triggers import Async, Batched
from lambdalab.observations.coverage import Interval
from lambdalab.observations.reconcile import Observations
from lambdalab.scenario_file.template_links import DeclaredSource
from lambdalab.templates.deployed_names import is_deployed_as
from lambdalab.templates.resources import Resource

MAX_PERIODS = 100_000


class RequestCounts:
    """`received` has the sources whose requests are counted, by their names in steps. `handled` has the functions.

    A period that a function's exports do not cover is NaN.
    """

    def __init__(
        self,
        observations: Observations,
        functions: Mapping[str, FunctionFit],
        sources: Mapping[str, list[DeclaredSource]],
        nodes: Mapping[str, Function],
        disturbed: Sequence[Interval],
    ) -> None:
        """`nodes` are the sources as the template alone gives them, and `disturbed` the times of incidents."""
        self._observations, self._nodes = observations, nodes
        span_s = observations.last_s - observations.first_s
        finest_s = np.nanmax([60.0, *observations.metrics["period_s"]])
        self.period_s = finest_s * max(math.ceil(span_s / finest_s / MAX_PERIODS), 1)
        first_s = observations.metrics["time_s"].min() if len(observations.metrics) else observations.first_s
        start_s = first_s - self.period_s * math.ceil((first_s - observations.first_s) / self.period_s)
        self._length = max(math.ceil((observations.last_s - start_s) / self.period_s), 1)
        self.window = Window(start_s, self._length * self.period_s)
        starts_s = start_s + self.period_s * np.arange(self._length)
        self._is_calm = np.searchsorted(np.ravel(disturbed), starts_s, "right") % 2 == 0
        self.received: dict[str, np.ndarray] = {}
        self.handled: dict[str, np.ndarray] = {}
        self._passing = [one for own in sources.values() for source in own for one in _passed(source)]
        for name, function in functions.items():
            if len(sources[name]) > 1:
                self._count_sources(name, function, sources[name])
            else:
                self._count_function(name, function, sources[name][0])

    def calm(self, counts: np.ndarray) -> np.ndarray:
        """With NaN during incidents, when requests that fail or wait do not pass on what they usually do."""
        return np.where(self._is_calm, counts, np.nan)

    def of_resource(self, resource: Resource | None, metric: str) -> np.ndarray | None:
        """A metric of a queue, stream, table, API or workflow; None if it was not exported."""

        def is_its_name(name: str) -> bool:
            return resource is not None and is_deployed_as(resource, name)

        for name, rows in self._observations.resources.items():
            if metric in rows and rows[metric].notna().any() and is_its_name(name):
                return self._by_period(rows["time_s"], column(rows, metric))
        is_zero = any(empty == metric and is_its_name(name) for name, empty in self._observations.empty_series)
        return np.zeros(self._length) if is_zero else None

    def _by_period(self, times_s: np.ndarray | pd.Series, counts: np.ndarray | None = None) -> np.ndarray:
        periods = (self.window.holding(np.asarray(times_s)) / self.period_s + 1e-9).astype(int)
        return np.bincount(periods, counts, self._length)[: self._length].astype(float)

    def _of_function(self, function: FunctionFit, counts: np.ndarray) -> np.ndarray:
        """The `counts` in the rows of its metrics, or else its logged requests; NaN outside its exports."""
        observed = function.observed
        if is_counted(function) or observed.has("Invocations"):
            by_period = self._by_period(observed.metrics["time_s"], counts)
        else:
            by_period = self._by_period(requests_s(observed.calls, function.trigger))
        starts_s = self.window.start_s + self.period_s * np.arange(self._length)
        covered = (starts_s + self.period_s > observed.first_s) & (starts_s < observed.last_s)
        return np.where(covered, by_period, np.nan)

    def _invocations(self, function: FunctionFit) -> np.ndarray:
        return self._of_function(function, column(function.observed.metrics, "Invocations"))

    def _count_function(self, name: str, function: FunctionFit, source: DeclaredSource) -> None:
        observed, trigger = function.observed, function.trigger
        if not (observed.is_whole or observed.has("Invocations")):
            return
        in_batches = isinstance(trigger, Batched) and trigger.batch_size > 1
        if isinstance(trigger, Batched) and (records := self._records(source)) is not None:
            self.received[source.node] = records
        elif not in_batches or messages_of(observed.metrics).any():
            self.received[source.node] = self._of_function(function, offered_of(observed.metrics, trigger))
        if not in_batches:
            self.handled[name] = self._invocations(function)
        elif source.node in self.received:
            self.handled[name] = self.received[source.node]

    def _records(self, source: DeclaredSource) -> np.ndarray | None:
        """What the source's queue, stream or table was sent."""
        feed = source.triggers[0].feed if source.triggers else None
        found = (self.of_resource(feed, metric) for metric in ("NumberOfMessagesSent", "IncomingRecords", "Writes"))
        return next((counts for counts in found if counts is not None), None)

    def _count_sources(self, name: str, function: FunctionFit, sources: list[DeclaredSource]) -> None:
        """Lambda's metrics count a function's sources together, so all but one need a count of their own."""
        observed, nodes = function.observed, self._nodes
        own = {source.node: self._own_count(source) for source in sources}
        events = [node for node in own if isinstance(nodes[node].trigger, Async)]
        if observed.has("AsyncEventsReceived"):
            _give_rest(own, events, self._of_function(function, column(observed.metrics, "AsyncEventsReceived")))
        counts_batches = any(
            getattr(nodes[node].trigger, "batch_size", 1) > 1 and (counts is None or counts.any())
            for node, counts in own.items()
        )
        if not counts_batches and (observed.is_whole or observed.has("Invocations")):
            _give_rest(own, list(own), self._invocations(function))
        counted = {node: counts for node, counts in own.items() if counts is not None}
        self.received |= counted
        if len(counted) == len(own):
            self.handled[name] = np.sum(list(counted.values()), axis=0)

    def _own_count(self, source: DeclaredSource) -> np.ndarray | None:
        node = self._nodes[source.node]
        if isinstance(node.trigger, Batched):
            return self._records(source)
        if source.has_traffic():  # a schedule
            return np.full(self._length, node.traffic.expected_requests(self.window.span_s) / self._length)
        for resource in _passed(source):
            if self._passing.count(resource) == 1 and (calls := self.of_resource(resource, "Count")) is not None:
                return calls  # of an API that leads nowhere else
        return None


def _passed(source: DeclaredSource) -> set[Resource]:
    return {resource for trigger in source.triggers for resource in trigger.path}


def _give_rest(own: dict[str, np.ndarray | None], nodes: list[str], together: np.ndarray) -> None:
    """If only one of the nodes lacks a count, it gets what the others leave of their count together."""
    lacking = [node for node in nodes if own[node] is None]
    if len(lacking) == 1:
        rest = together - sum(counts for node in nodes if (counts := own[node]) is not None)
        # Scaled, since a request that waits is counted in one period and run in the next.
        positive = rest.clip(0)
        own[lacking[0]] = positive * max(np.nansum(rest), 0) / max(np.nansum(positive), 1e-9)
