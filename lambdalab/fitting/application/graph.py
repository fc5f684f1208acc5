"""The fitted functions as a template wires them, and the links that the counts have shown so far."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from lambdalab.fitting.application.request_counts import RequestCounts
from lambdalab.fitting.counted_traffic import counted_candidates
from lambdalab.fitting.estimates import Estimates
from lambdalab.fitting.function import FunctionFit
from lambdalab.fitting.window import over_horizon
from lambdalab.model.application import reachable
from lambdalab.model.function import function_of
from lambdalab.model.replay import Counts
from lambdalab.model.scenario import Scenario
from lambdalab.model.steps import MAX_STEPS, Step
from lambdalab.model.traffic import Poisson, Traffic
from lambdalab.model.triggers import Async
from lambdalab.observations.coverage import Interval
from lambdalab.observations.reconcile import Observations
from lambdalab.scenario_file.template_links import Links
from lambdalab.support.formats import percent, rounded
from lambdalab.templates.description import InferredLink, Template


class Graph:
    """A node is a source or a workflow, by its name in a step. To connect one is to change the functions' estimates.

    Attributes
    ----------
    idle
        The functions that run only in the hours that were exported.
    nodes
        The sources as the template alone gives them.
    steps
        Those found for each function. The counts could not confirm those of the `unconfirmed` functions.
    fed
        The sources that get all their requests from a workflow or a table.
    """

    def __init__(
        self,
        observations: Observations,
        template: Template,
        declared: Scenario,
        functions: Mapping[str, FunctionFit],
        horizon_s: float,
        idle: Collection[str],
        disturbed: Sequence[Interval],
    ) -> None:
        """`declared` is the scenario that the template alone gives, and `disturbed` are the times of incidents."""
        self.template, self.functions, self.idle = template, functions, idle
        self.links = Links(template, {}, {})
        self.sources = {source.node: source for own in self.links.sources.values() for source in own}
        self.node_of = {trigger: node for node, source in self.sources.items() for trigger in source.triggers}
        self.nodes = declared.sources()
        self.counts = RequestCounts(observations, functions, self.links.sources, self.nodes, disturbed)
        self.steps: dict[str, list[Step]] = defaultdict(list)
        self.unconfirmed: set[str] = set()
        self.fed: set[str] = set()
        self.workflows: dict[str, Estimates] = {}
        self.unused_tables: list[str] = []
        self.notes: list[str] = []
        self._horizon_s = horizon_s
        self._receivers: dict[str, set[str]] = defaultdict(set)  # the functions and workflows that each one feeds

    def receiver_of(self, link: InferredLink) -> str:
        return self.node_of.get(link.by, link.to) if link.by else link.to

    def place_of(self, node: str) -> tuple[Estimates, str]:
        """The estimates that hold a source's or a workflow's own keys, and the prefix of those."""
        if node in self.workflows:
            return self.workflows[node], ""
        source = self.sources[node]
        return self.functions[source.function.name].estimates, f"sources.{source.name}." * bool(source.name)

    def has_own_traffic(self, node: str) -> bool:
        """Whether any of its requests still come from outside the application."""
        estimates, prefix = self.place_of(node)
        return f"{prefix}traffic" in estimates.values

    def traffic_of(self, counts: np.ndarray, is_idle_otherwise: bool) -> tuple[Traffic, str]:
        """The traffic that gives these counts, and its evidence."""
        if not (total := np.nansum(counts)):
            return Poisson(rate_per_s=0), "none came"
        unseen = max(round(self._horizon_s / self.counts.period_s) - len(counts), 0) * is_idle_otherwise
        counts = np.nan_to_num(np.pad(counts, (0, unseen)), nan=0 if is_idle_otherwise else np.nanmean(counts))
        so_far = np.rint(np.cumsum(counts))
        recorded = Counts(counts=np.diff(so_far, prepend=0).astype(np.int64), period_s=self.counts.period_s)
        traffic, how = next(counted_candidates(recorded, self.counts.window.start_s, None))
        return over_horizon(traffic, 0, recorded.span_s(), self._horizon_s), f"{total:,.0f} were counted; {how}"

    def feed(self, node: str, senders: Collection[str], outside_share: float = 0.0) -> None:
        """Leave a source or a workflow only the traffic that comes from outside the application."""
        for sender in senders:
            self._receivers[sender].add(function_of(node))
        estimates, prefix = self.place_of(node)
        if outside_share:
            traffic = estimates.settings()[f"{prefix}traffic"].scaled(rounded(outside_share, 3))
            estimates.revise(f"{prefix}traffic", traffic, f"of which {percent(outside_share)} came from outside")
        else:
            estimates.values.pop(f"{prefix}traffic", None)
            estimates.unknown = [key for key in estimates.unknown if key != f"{prefix}traffic.rate_per_s"]
        source = self.sources.get(node)
        if source and isinstance(self.nodes[node].trigger, Async) and any(one.filtered for one in source.triggers):
            estimates.fitted(f"{prefix}trigger.filter_share", 1, "only the events that passed were counted")

    def can_take_steps(self, name: str) -> bool:
        """Whether its requests are counted, and it has room for a table's two steps and the last send."""
        return name in self.counts.handled and len(self.steps.get(name, ())) <= MAX_STEPS - 3

    def leads_to(self, node: str, goal: str) -> bool:
        """Whether a link from `goal` to the node would close a loop, which counts cannot tell from a chain."""
        return goal in reachable(self._receivers, function_of(node))
