"""Joins the fitted functions. The template says who can send to whom, and the counts say how many for each request."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy.optimize import brentq

from lambdalab.fitting.counted_traffic import counted_candidates
from lambdalab.fitting.durations import stretched
from lambdalab.fitting.estimates import Estimates, column
from lambdalab.fitting.function import FunctionFit
from lambdalab.fitting.request_counts import RequestCounts
from lambdalab.fitting.senders import OUTSIDE_SHARE, attribute
from lambdalab.fitting.window import over_horizon
from lambdalab.fitting.workflows import fit_workflow
from lambdalab.model.distributions import mean_of
from lambdalab.model.function import function_of
from lambdalab.model.gateway import MAX_TOKENS
from lambdalab.model.replay import Counts
from lambdalab.model.scenario import Scenario
from lambdalab.model.steps import MAX_STEPS, Step
from lambdalab.model.traffic import Poisson, Traffic
from lambdalab.model.triggers import Async, Batched, Sync
from lambdalab.model.workflow import Workflow
from lambdalab.observations.coverage import Interval
from lambdalab.observations.reconcile import Observations
from lambdalab.scenario_file.template_links import DeclaredSource, Links
from lambdalab.support.formats import percent, rounded, seconds
from lambdalab.templates.description import DeclaredWorkflow, InferredLink, Template

WHOLE_TOLERANCE = 0.02  # a count for each request that is this close to a whole number is that number
WAIT_TOLERANCE = 1.1  # a callee may seem this much slower than its caller, as the means are of different calls


class Application:
    """Connects the functions, by changing their estimates. It also gives `workflows`, `notes` and `unused_tables`."""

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
        """`declared` is the scenario that the template alone gives. The `idle` functions run only when exported."""
        self._idle = idle
        self._template, self._functions, self._horizon_s = template, functions, horizon_s
        self._links = Links(template, {}, {})
        self._sources = {source.node: source for own in self._links.sources.values() for source in own}
        self._node_of = {trigger: node for node, source in self._sources.items() for trigger in source.triggers}
        self._nodes = declared.sources()
        self._counts = RequestCounts(observations, functions, self._links.sources, self._nodes, disturbed)
        self._steps: dict[str, list[Step]] = defaultdict(list)
        self._error_rates = {name: one.estimates.settings()["error_rate"] for name, one in functions.items()}
        self._unconfirmed: set[str] = set()  # the functions whose steps the counts could not confirm
        self._receivers: dict[str, set[str]] = defaultdict(set)  # the functions and workflows that each one feeds
        self._fed: set[str] = set()  # the sources that get all their requests from a workflow or a table
        self.workflows: dict[str, Estimates] = {}
        self.unused_tables: list[str] = []
        self.notes: list[str] = []

        for name in functions:
            if len(self._links.sources[name]) > 1:
                self._split_traffic(name)
        for workflow in template.workflows.values():
            self._connect_workflow(workflow)
        for table in template.tables:
            self._connect_table(table)
        self._connect_senders()
        self._connect_authorizers()
        for name in functions:
            # With no steps in the file, the template's links would be used, even those that were dropped.
            links = [link for link in template.functions[name].links if link.to in (*functions, *self.workflows)]
            if name in self._steps or any(self._is_fed(link) for link in links):
                self._write_steps(name, self._steps[name])

    def _receiver_of(self, link: InferredLink) -> str:
        return self._node_of.get(link.by, link.to) if link.by else link.to

    def _is_fed(self, link: InferredLink) -> bool:
        """Whether the link's receiver is left with no traffic of its own."""
        if (node := self._receiver_of(link)) not in (*self._sources, *self.workflows):
            return False
        estimates, prefix = self._place_of(node)
        return f"{prefix}traffic" not in estimates.values

    def _place_of(self, node: str) -> tuple[Estimates, str]:
        """The estimates that hold a source's or a workflow's own keys, and the prefix of those."""
        if node in self.workflows:
            return self.workflows[node], ""
        source = self._sources[node]
        return self._functions[source.function.name].estimates, f"sources.{source.name}." * bool(source.name)

    def _traffic_of(self, counts: np.ndarray, is_idle_otherwise: bool) -> tuple[Traffic, str]:
        if not (total := np.nansum(counts)):
            return Poisson(rate_per_s=0), "none came"
        unseen = max(round(self._horizon_s / self._counts.period_s) - len(counts), 0) * is_idle_otherwise
        counts = np.nan_to_num(np.pad(counts, (0, unseen)), nan=0 if is_idle_otherwise else np.nanmean(counts))
        so_far = np.rint(np.cumsum(counts))
        recorded = Counts(counts=np.diff(so_far, prepend=0).astype(np.int64), period_s=self._counts.period_s)
        traffic, how = next(counted_candidates(recorded, self._counts.window.start_s, None))
        return over_horizon(traffic, 0, recorded.span_s(), self._horizon_s), f"{total:,.0f} were counted; {how}"

    def _split_traffic(self, name: str) -> None:
        """Give each of a function's sources the traffic that was counted for it."""
        estimates = self._functions[name].estimates
        estimates.values.pop("traffic")
        estimates.notes.append("No log tells its sources apart, so they share one duration.")
        sources = self._links.sources[name]
        has_batches = any(getattr(self._nodes[source.node].trigger, "batch_size", 1) > 1 for source in sources)
        if has_batches and "per_record_s" not in estimates.values:
            estimates.not_fitted("per_record_s", 0.0, "nothing shows what a further record takes; give --per-record")
        for source in (source for source in sources if not source.has_traffic()):
            if (counts := self._counts.received.get(source.node)) is not None:
                _, prefix = self._place_of(source.node)
                is_part_of_day = f"{prefix}traffic" in estimates.unknown
                estimates.fitted(f"{prefix}traffic", *self._traffic_of(counts, name in self._idle))
                estimates.unknown += ["traffic"] * is_part_of_day
            else:
                estimates.notes.append(f"No metric counts the requests from {source.triggers[0].source} alone.")

    def _feed(self, node: str, senders: Collection[str], outside_share: float = 0.0) -> None:
        """Leave a source or a workflow only the traffic that comes from outside the application."""
        for sender in senders:
            self._receivers[sender].add(function_of(node))
        estimates, prefix = self._place_of(node)
        if outside_share:
            traffic = estimates.settings()[f"{prefix}traffic"].scaled(rounded(outside_share, 3))
            estimates.revise(f"{prefix}traffic", traffic, f"of which {percent(outside_share)} came from outside")
        else:
            estimates.values.pop(f"{prefix}traffic", None)
            estimates.unknown = [key for key in estimates.unknown if key != f"{prefix}traffic.rate_per_s"]
        source = self._sources.get(node)
        if source and isinstance(self._nodes[node].trigger, Async) and any(one.filtered for one in source.triggers):
            estimates.fitted(f"{prefix}trigger.filter_share", 1, "only the events that passed were counted")

    def _connect_workflow(self, declared: DeclaredWorkflow) -> None:
        executions = self._counts.of_resource(declared.resource, "ExecutionsStarted")
        if executions is None or not executions.any():
            return
        workflow = Workflow(definition=declared.definition, type=declared.type)
        tasks = [state for state, one in workflow.machine.states.items() if one.integration]
        nodes = {state: self._node_of.get(declared.tasks.get(state), "") for state in tasks}  # type: ignore[arg-type]
        estimates = None
        if nodes and all(node in self._counts.received and node not in self._fed for node in nodes.values()):
            started = max(np.nansum(self._counts.calm(executions)), 1)
            calls = {
                node: np.nansum(self._counts.calm(self._counts.received[node])) / started for node in nodes.values()
            }
            estimates = fit_workflow(workflow, nodes, calls)
        if estimates is None:
            self.notes.append(f"The counts do not show the course of {declared.name}, so its functions stand alone.")
            return
        self.workflows[declared.name] = estimates
        if not isinstance(declared.traffic, dict):  # else a schedule starts it
            estimates.fitted(
                "traffic",
                *self._traffic_of(executions, all(function_of(node) in self._idle for node in nodes.values())),
            )
            self._counts.received[declared.name] = executions
        for node in nodes.values():
            self._feed(node, [declared.name])
            self._fed.add(node)

    def _connect_table(self, table: str) -> None:
        """A step for each function's reads and writes. It takes no time, since the logged duration holds the wait."""
        users = [name for limit in self._template.unread if limit.name == table for name in limit.functions]
        handled = {name: self._counts.handled[name] for name in users if self._can_take_steps(name)}
        read, written, writes = (
            self._counts.of_resource(table, metric)
            for metric in ("ConsumedReadCapacityUnits", "ConsumedWriteCapacityUnits", "Writes")
        )
        if read is None or written is None:
            return
        if not read.any() and not written.any():
            self.unused_tables.append(table)
            return
        readers = [node for node in self._sources if getattr(self._nodes[node].trigger, "table", None) == table]
        # The requests of its stream's readers are its writes, so they would seem to explain them all.
        writers = {
            name: counts for name, counts in handled.items() if not any(self._leads_to(one, name) for one in readers)
        }
        used = {
            "read_units": attribute(self._counts.calm(read), handled),
            "write_units": attribute(self._counts.calm(written), writers),
        }
        for (key, found), consumed in zip(used.items(), (read, written), strict=True):
            if consumed.any() and found.outside_share:
                share = percent(found.outside_share)
                self.notes.append(f"No function accounts for {share} of the {key.replace('_', ' ')} of {table}.")
                return  # so the table stays a limit that is not simulated
        units_per_write = written.sum() / writes.sum() if writes is not None and writes.any() else None
        for name, units in used["read_units"].per_request.items():
            self._steps[name].append(Step(uses=table, read_units=_tidy(units)))
        for name, units in used["write_units"].per_request.items():
            count = units / units_per_write if units_per_write else 1
            self._steps[name].append(Step(uses=table, write_units=_tidy(units / count), **_count(count)))
        for name in users:
            if name in handled and not any(name in found.per_request for found in used.values()):
                self._steps[name].append(Step(uses=table, read_units=0))
        self._unconfirmed |= {name for found in used.values() if not found.confirmed for name in found.per_request}
        for node in readers if units_per_write else ():
            if function_of(node) in self._functions:
                self._feed(node, used["write_units"].per_request)
                self._fed.add(node)

    def _connect_senders(self) -> None:
        possible: dict[str, dict[str, InferredLink]] = defaultdict(dict)  # by receiver and sender
        for name, function in self._template.functions.items():
            for link in function.links if name in self._functions else ():
                possible[self._receiver_of(link)][name] = link
        for node, senders in possible.items():
            is_scheduled = node in self._sources and self._sources[node].has_traffic()
            if node in self._fed or is_scheduled or function_of(node) not in (*self._functions, *self.workflows):
                continue
            if node not in self._counts.received:
                self.notes.append(f"{' or '.join(senders)} may send to {node}, but no metric counts its requests.")
                continue
            usable = [name for name in senders if self._can_take_steps(name) and not self._leads_to(node, name)]
            received = self._counts.calm(self._counts.received[node])
            found = attribute(received, {name: self._counts.handled[name] for name in usable})
            steps = {name: self._step(name, node, count) for name, count in found.per_request.items()}
            if None in steps.values():
                steps = {}
            for name, step in steps.items():
                self._steps[name].append(step)  # type: ignore[arg-type]
                self._unconfirmed |= set() if found.confirmed else {name}
            if steps:
                self._feed(node, steps, found.outside_share)
            for name in (name for name in usable if name not in steps):
                self.notes.append(f"Dropped: {senders[name].evidence}, but the counts show no link to {node}.")

    def _connect_authorizers(self) -> None:
        """An API calls its authorizer, so that it gets the traffic of the routes and can fail their requests."""
        guarded: dict[str, dict[str, float]] = defaultdict(dict)  # the cache's seconds, by authorizer and route
        for node, source in self._sources.items():
            trigger = next(iter(source.triggers), None)
            if trigger and trigger.authorizer in self._node_of and self._has_counted_traffic(node):
                cache_s = trigger.wiring["trigger.authorizer.cache_s"].value
                guarded[self._node_of[trigger.authorizer]][node] = cache_s
        for authorizer, routes in guarded.items():
            if self._has_counted_traffic(authorizer):
                self._connect_authorizer(authorizer, routes)

    def _connect_authorizer(self, authorizer: str, cache_s: Mapping[str, float]) -> None:
        """`cache_s` has each source that it guards. Calls beyond their requests, such as denied ones, stay its own."""
        calls = np.nansum(self._counts.calm(self._counts.received[authorizer]))
        requests = np.nansum([self._counts.calm(self._counts.received[node]) for node in cache_s], axis=0)
        if not calls or (not any(cache_s.values()) and calls < (1 - OUTSIDE_SHARE) * requests.sum()):
            self.notes.append(f"{authorizer} ran less often than its API would call it, so it keeps its own traffic.")
            return
        for node in cache_s:
            estimates, prefix = self._place_of(node)
            estimates.fitted(f"{prefix}trigger.authorizer.function", authorizer, "the counts agree with the template")
            if cache_s[node]:
                tokens = _tokens(calls, requests, cache_s[node] / self._counts.period_s)
                reason = "this many give today's calls of the authorizer, but more traffic may bring more"
                estimates.guessed(f"{prefix}trigger.authorizer.tokens", tokens, reason)
        outside_share = 1 - requests.sum() / calls
        self._feed(authorizer, [function_of(node) for node in cache_s], outside_share * (outside_share > OUTSIDE_SHARE))

    def _has_counted_traffic(self, node: str) -> bool:
        """Whether a source's requests are counted, and come from outside the application."""
        if node not in self._counts.received:
            return False
        estimates, prefix = self._place_of(node)
        return f"{prefix}traffic" in estimates.values

    def _can_take_steps(self, name: str) -> bool:
        """Whether its requests are counted, and it has room for a table's two steps and the last send."""
        return name in self._counts.handled and len(self._steps.get(name, ())) <= MAX_STEPS - 3

    def _leads_to(self, node: str, goal: str) -> bool:
        """Whether a link from `goal` to the node would close a loop, which counts cannot tell from a chain."""
        reached = [function_of(node)]
        for name in reached:  # which grows
            reached += self._receivers[name] - set(reached)
        return goal in reached

    def _step(self, sender: str, node: str, count: float) -> Step | None:
        """None if the sender ends too soon to have waited for the function that it would call."""
        source = self._sources.get(node)
        if not source or not isinstance(self._trigger_of(source), Sync):
            return Step(sends=node, **_count(count))
        wait_s, own_s = self._mean_s(source.function.name), self._mean_s(sender)
        if min(count, 1) * wait_s > WAIT_TOLERANCE * own_s:
            return None
        rounds = max(math.floor(WAIT_TOLERANCE * own_s / max(wait_s, 1e-9)), 1)  # that its time has room for
        parallel = math.ceil(_tidy(count) / rounds)
        return Step(calls=node, **_count(count), **({"parallel": parallel} if parallel > 1 else {}))

    def _trigger_of(self, source: DeclaredSource) -> object:
        return self._nodes[source.node].trigger if source.name else self._functions[source.function.name].trigger

    def _mean_s(self, name: str) -> float:
        """A function's time for one request, as it was logged."""
        function = self._functions[name]
        return function.mean_s / self._batch_size(name)

    def _batch_size(self, name: str) -> float:
        function = self._functions[name]
        invocations = column(function.observed.metrics, "Invocations").sum()
        is_batched = isinstance(function.trigger, Batched) and invocations and name in self._counts.handled
        return max(np.nansum(self._counts.handled[name]) / invocations, 1) if is_batched else 1.0

    def _write_steps(self, name: str, steps: list[Step]) -> None:
        estimates = self._functions[name].estimates
        # The file's steps take the place of the template's, so those to functions with no exports are repeated.
        unlogged = [link for link in self._links.used[name] if link.by and link.to not in self._functions]
        steps += [Step(sends=self._receiver_of(link)) for link in unlogged if link.verb == "sends"]
        steps = _joined_sends(steps)
        if name in self._unconfirmed or any(link.verb == "sends" for link in unlogged):
            estimates.guessed("steps", steps, "the template allows these, but no count confirms them all")
        else:
            estimates.fitted("steps", steps, "from the counts")
        wait_s = sum(
            self._mean_s(function_of(step.calls)) * mean_of(step.count) / step.parallel for step in steps if step.calls
        )
        if wait_s:
            _take_out_wait(estimates, wait_s, self._batch_size(name))
        if passed_on := sum(
            self._error_rates[function_of(one.calls)] * mean_of(one.count) for one in steps if one.calls
        ):
            own_rate = max(self._error_rates[name] - passed_on, 0) / max(1 - passed_on, 1e-9)
            estimates.revise("error_rate", rounded(own_rate, 3), "less those of the functions that it calls")


def _tokens(calls: float, requests: np.ndarray, cache_periods: float) -> int:
    """How many equally busy tokens miss an authorizer's cache `calls` times, given the requests of each period."""

    def extra_misses(tokens: float) -> float:  # after each miss, a token's requests are hits until its entry expires
        return (requests / (1 + requests * cache_periods / tokens)).sum() - calls

    if extra_misses(MAX_TOKENS) <= 0:
        return MAX_TOKENS
    return 1 if extra_misses(1) >= 0 else round(brentq(extra_misses, 1, MAX_TOKENS))


def _take_out_wait(estimates: Estimates, wait_s: float, batch_size: float) -> None:
    """A caller's logged time holds its wait for each request's calls, which the steps now take."""
    settings = estimates.settings()
    per_record_s, duration_s = mean_of(settings.get("per_record_s", 0.0)), mean_of(settings["duration_s"])
    from_records_s = min(wait_s, per_record_s)
    from_duration_s = min((wait_s - from_records_s) * batch_size, duration_s)
    for key, whole_s, less_s in (
        ("per_record_s", per_record_s, from_records_s),
        ("duration_s", duration_s, from_duration_s),
    ):
        if less_s:
            estimates.revise(key, stretched(settings[key], 1 - less_s / whole_s), f"less {seconds(less_s)} of calls")
    if settings.get("cpu_share"):  # the computing is the same, and is now a share of less
        whole_s = duration_s + per_record_s * batch_size
        rest_s = max(whole_s - from_duration_s - from_records_s * batch_size, 1e-9)
        estimates.revise("cpu_share", min(rounded(settings["cpu_share"] * whole_s / rest_s, 3), 1))


def _joined_sends(steps: list[Step]) -> list[Step]:
    """Sends with the same count become one step, as through a topic."""
    by_count: dict[float, list[str]] = defaultdict(list)
    for step in steps:
        by_count[mean_of(step.count)] += step.sends
    sends = [Step(sends=nodes, **_count(count)) for count, nodes in by_count.items() if nodes]
    return [step for step in steps if not step.sends] + sends


def _tidy(count: float) -> float:
    return round(count) if abs(round(count) - count) < WHOLE_TOLERANCE * count else rounded(count, 3)


def _count(count: float) -> dict[str, float]:
    """A step's `count`, unless it is the default."""
    return {} if _tidy(count) == 1 else {"count": _tidy(count)}
