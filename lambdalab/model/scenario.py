"""A whole workload: functions, the account that they share, and the assumptions about the platform."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

from pydantic import Field, model_validator

from lambdalab.aws import limits, prices
from lambdalab.model import application, tables
from lambdalab.model.account import MAX_CONCURRENCY, Account, allocated, least_concurrency
from lambdalab.model.base import MAX_TIME_S, FieldError, FrozenDict, Model
from lambdalab.model.changes import (
    MAX_CHANGES,
    NAMED_TABLES,
    NOTHING_TO_MULTIPLY,
    Change,
    Phase,
    is_multiple,
    span_to_meet_s,
    split,
    timeline,
    traffics_of,
)
from lambdalab.model.dependencies import Dependency
from lambdalab.model.distributions import PositiveSeconds, Seconds, mean_of
from lambdalab.model.function import NAME, Function, check_names, function_of, source_path
from lambdalab.model.gateway import Throttle
from lambdalab.model.platform import Platform
from lambdalab.model.provisioning import Schedule
from lambdalab.model.traffic import DAY_S, HOUR_S, NoTraffic, Traffic
from lambdalab.model.triggers import SQS, Async, Sync
from lambdalab.model.unread import UnreadLimit
from lambdalab.model.workflow import Workflow
from lambdalab.model.workflow_wiring import Wiring
from lambdalab.support import checks
from lambdalab.support.display import settings_html
from lambdalab.support.errors import unknown

MAX_FUNCTIONS = 10_000
DRAIN_S = 25_200.0
_REGION = r"[a-z]{2,4}(-[a-z]+){1,2}-[0-9]{1,2}"


class Scenario(Model):
    """Everything that a simulation needs but a seed.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=0.1, init_s=5, timeout_s=30, traffic=ll.Poisson(rate_per_s=40))
    >>> scenario = ll.Scenario(functions={"api": api}, horizon_s=3600)
    >>> scenario.replace({"api.provisioned": 10, "account.concurrency": 500}).unreserved()
    490
    """

    horizon_s: PositiveSeconds = Field(
        default=HOUR_S,
        description="Traffic stops here. Unset: an hour, or as long as a daily cycle, recording, ramp or change takes.",
    )
    drain_s: Seconds = Field(
        default=DRAIN_S,
        description="Work under way gets this much longer. Unset: seven hours, which outlast any asynchronous event, "
        "plus the time that workflows take.",
    )
    drain_receives: int = Field(
        default=30_000_000,
        ge=0,
        le=10**15,
        description="A function's drain also ends after about this many receives in which none of its requests ended.",
    )
    start_hour_utc: float = Field(
        default=0.0, ge=0, lt=24, description="The time of day at time 0, for schedules and `daily` traffic."
    )
    region: str = Field(
        default=prices.DEFAULT_REGION,
        description="The AWS Region, which chooses the prices.",
        json_schema_extra={"pattern": f"^{_REGION}$"},
    )
    account: Account = Field(default_factory=Account, description="The limits that the functions share.")
    platform: Platform = Field(default_factory=Platform, description="What AWS does not document.")
    functions: dict[str, Function] = Field(
        min_length=1,
        max_length=MAX_FUNCTIONS,
        description="The functions, by name.",
        json_schema_extra={"propertyNames": {"pattern": f"^{NAME}$"}},
    )
    dependencies: dict[str, Dependency] = Field(
        default_factory=FrozenDict,
        max_length=MAX_FUNCTIONS,
        description="The services that the functions' steps share, by name.",
    )
    workflows: dict[str, Workflow] = Field(
        default_factory=FrozenDict, max_length=MAX_FUNCTIONS, description="Step Functions state machines, by name."
    )
    apis: dict[str, Throttle] = Field(
        default_factory=FrozenDict, max_length=MAX_FUNCTIONS, description="The throttle of each API's stage, by name."
    )
    unread: tuple[UnreadLimit, ...] = Field(
        default=(), description="Limits that its template has, and that are not simulated. Loading fills this in."
    )
    changes: tuple[Change, ...] = Field(default=(), max_length=MAX_CHANGES, description="What changes during the run.")

    def __init__(self, /, *unnamed: Any, **fields: Any) -> None:
        super().__init__(*unnamed, **fields)
        if "horizon_s" not in self.model_fields_set:  # and it stays unset, so that it follows a change of traffic
            self.__dict__["horizon_s"] = self._whole_horizon_s()
        if "drain_s" not in self.model_fields_set:
            self.__dict__["drain_s"] = self._whole_drain_s()

    @model_validator(mode="after")
    def _aws_can_hold_it(self) -> Self:
        for table in NAMED_TABLES:
            check_names(table, getattr(self, table))
        if not re.fullmatch(_REGION, self.region):
            raise FieldError("region", f"{self.region!r:.60} is not a Region's code", "write it as in 'eu-central-1'")
        self._check_allocation()
        wiring = self._wiring
        try:
            tables.check_tables(self.nodes, self.dependencies, self.path_of)
            application.check_wiring(self.nodes, self.dependencies, self.entries(), self.workflows, self.path_of)
        except FieldError as error:
            path, cause = map(wiring.in_workflow_terms, (error.path, error.cause))
            raise FieldError(path, cause, error.remedy) from None
        self._check_sources()
        for index, change in enumerate(self.changes):
            if change.redrive is not None:
                self._check_redrive(f"changes.{index}.redrive", change.redrive)
        if sum(function.warm_at_start for function in self.functions.values()) > MAX_CONCURRENCY:
            raise FieldError("functions", f"warm_at_start adds up to more than {MAX_CONCURRENCY:,}", "lower it")
        return self

    def _whole_horizon_s(self) -> float:
        scheduled = any(isinstance(function.provisioned, Schedule) for function in self.functions.values())
        spans_s = [function.traffic.span_s() for function in self.nodes.values()]
        spans_s += [DAY_S if scheduled else HOUR_S, *(change.span_s() for change in self.changes)]
        # An outage or a deployment lengthens only a run that would miss it.
        called = (*self.dependencies.values(), *(step for one in self.nodes.values() for step in one.steps))
        starts_s = [outage.start_s for one in called for outage in one.outages]
        last_s = max([0, *starts_s, *(at_s for one in self.functions.values() for at_s in one.deploy_at_s)])
        return min(max(spans_s) if last_s < max(spans_s) else span_to_meet_s(last_s), MAX_TIME_S)

    def _whole_drain_s(self) -> float:
        spans_s = (workflow.waiting_s() + 2 * self.working_s(name) for name, workflow in self.workflows.items())
        return min(DRAIN_S + sum(spans_s), MAX_TIME_S)

    def working_s(self, workflow: str) -> float:
        """About how long an execution of a workflow spends in its Tasks, if nothing fails or is throttled."""
        tasks_s = {
            step.name: mean_of(step.latency_s)
            + (application.request_time_s(self.nodes, self.dependencies, step.calls) if step.calls else 0)
            for step in self.nodes[workflow].steps
        }
        return self.workflows[workflow].working_s(tasks_s)

    def settings(self) -> dict[str, Any]:
        settings = {key: value for key, value in super().settings().items() if key not in ("horizon_s", "drain_s")}
        settings = {"drain_s": self.drain_s} | settings if self.drain_s != self._whole_drain_s() else settings
        stated = "horizon_s" in self.model_fields_set and {self.horizon_s, self._whole_horizon_s()} != {HOUR_S}
        return {"horizon_s": self.horizon_s} | settings if stated else settings

    def _rebuilt(self, fields: dict[str, Any], changed: Collection[str]) -> Self:
        """Setting the key that an unread limit is named after settles it."""
        if self.unread and "unread" not in changed:
            paths = {path.removeprefix("functions.") for path in changed}
            fields["unread"] = tuple(limit for limit in self.unread if limit.name not in paths)
        return type(self)(**fields)

    def _check_allocation(self) -> None:
        """At the start, and after each moment at which something changes."""
        functions, concurrency = dict(self.functions), self.account.concurrency
        total, phases = concurrency - self.unreserved(), self.timeline()
        for phase, following in zip((None, *phases), (*phases, None), strict=True):
            if phase and isinstance(phase.settings, Account):
                concurrency = phase.settings.concurrency
            elif phase and isinstance(phase.settings, Function):
                name = phase.owner.removeprefix("functions.")
                total += _allocated(phase.settings) - _allocated(functions[name])
                functions[name] = phase.settings
            if concurrency < least_concurrency(total) and not (phase and following and phase.at_s == following.at_s):
                name, largest = max(functions.items(), key=lambda item: _allocated(item[1]))
                path = f"functions.{name}.{'provisioned' if largest.reserved is None else 'reserved'}"
                if self.account.reserved_by_others > _allocated(largest):
                    path = "account.reserved_by_others"
                raise FieldError(
                    f"changes: at {phase.at_s:g} s, {path}" if phase else path,
                    f"the functions set aside {total:,} of the account's {concurrency:,}, "
                    f"but {limits.UNRESERVED_FLOOR} must stay unreserved",
                    f"lower it or raise account.concurrency to {least_concurrency(total)}",
                )

    def _check_sources(self) -> None:
        for name, source in self.sources().items():
            if not source.states_handler():
                raise FieldError(
                    f"functions.{name}.duration_s", "is required, since it is invoked directly too", "add it"
                )
            if isinstance(source.trigger, Sync) and source.trigger.api not in (None, *self.apis):
                reason = unknown("API", source.trigger.api, self.apis) if self.apis else "add its throttle to apis"
                raise FieldError(f"functions.{self.path_of(name, 'trigger.api')}", reason)

    def _check_redrive(self, place: str, name: str) -> None:
        if name not in self.sources():
            raise FieldError(place, unknown("function", name, self.sources()))
        if not any(
            (isinstance(one.trigger, SQS) and one.trigger.max_receive_count)
            or (isinstance(one.trigger, Async) and one.trigger.on_failure != "drop")
            for one in self.versions(name)
        ):
            raise FieldError(
                place,
                f"{name!r} has no dead-letter queue",
                "give it an sqs trigger with max_receive_count, or an async one with on_failure",
            )

    @cached_property
    def _wiring(self) -> Wiring:
        return Wiring(self.functions, self.dependencies, self.workflows)

    @cached_property
    def _nodes(self) -> dict[str, Function]:
        nodes = {
            f"{name}.{source}" if source else name: function.short_form(source)
            for name, function in self.functions.items()
            for source in ("", *function.sources)
        }
        nodes |= {name: self._wiring.as_function(name, one) for name, one in self.workflows.items()}
        # Beside named sources, a function's own trigger is a source only if something uses it.
        unused = {
            name
            for name, function in self.functions.items()
            if function.sources
            and {(one.trigger, one.traffic) for one in self.versions(name)} == {(Sync(), NoTraffic())}
        }
        if unused:
            unused -= {link.target for link in application.links(nodes) if link.kind != "uses"}
        return application.Nodes({name: node for name, node in nodes.items() if name not in unused})

    @property
    def nodes(self) -> dict[str, Function]:
        """The sources, and each workflow as a function whose steps are its Tasks: what the graph is made of."""
        return self._nodes

    @cached_property
    def _sources(self) -> dict[str, Function]:
        return FrozenDict({name: node for name, node in self.nodes.items() if name not in self.workflows})

    def sources(self) -> dict[str, Function]:
        """Every source, as a function in the short form. It is named as steps name it: "worker.orders", or "worker"."""
        return self._sources

    def sources_of(self, function: str) -> list[str]:
        """The names of one function's sources. A workflow is its own only source."""
        if function in self.workflows or not self.functions[function].sources:
            return [function]
        names = [function, *(f"{function}.{source}" for source in self.functions[function].sources)]
        return [name for name in names if name in self.nodes]

    def routes_of(self, api: str) -> list[str]:
        """The sources that have the throttle of an API's stage: those of its routes that have none of their own."""
        triggers = {name: source.trigger for name, source in self.sources().items()}
        return [name for name, one in triggers.items() if isinstance(one, Sync) and one.api == api and not one.throttle]

    def path_of(self, source: str, key: str) -> str:
        """The dotted path that sets a key for a source: in its own table, or in its function's.

        Examples
        --------
        >>> import lambdalab as ll
        >>> worker = ll.Function(duration_s=1, sources={"orders": ll.Source(traffic=ll.Burst(size=1))})
        >>> scenario = ll.Scenario(functions={"worker": worker})
        >>> [scenario.path_of("worker.orders", key) for key in ("traffic.size", "duration_s")]
        ['worker.sources.orders.traffic.size', 'worker.duration_s']
        """
        function, _, name = source.partition(".")
        is_own = name and key.partition(".")[0] in self.functions[function].sources[name].own_keys()
        return f"{source_path(source) if is_own else function}.{key}"

    def missing(self) -> dict[str, str]:
        """What the workflows need before they can be simulated: each dotted path, and what to put there."""
        missing = dict(self._wiring.missing())
        reached = application.first_entries(self.nodes, self.entries()) if self.workflows else {}
        for name in (name for name in self.workflows if not reached[name]):
            missing[f"workflows.{name}.traffic"] = "when its executions start, since no step with traffic starts it"
        return missing

    @cached_property
    def _owners(self) -> dict[str, Model]:
        named = {f"{table}.{name}": one for table in NAMED_TABLES for name, one in getattr(self, table).items()}
        return {"account": self.account} | named

    @cached_property
    def _timeline(self) -> tuple[Phase, ...]:
        return timeline(self.changes, self._owners, self.full_path) if self.changes else ()

    @cached_property
    def _phases(self) -> dict[str, list[Phase]]:
        phases = {owner: [Phase(0.0, owner, settings)] for owner, settings in self._owners.items()}
        for phase in self._timeline:
            phases[phase.owner].append(phase)
        return phases

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Checked, as `replace` is, so that nothing worked out from the old settings stays."""
        return self.replace(update or {})

    def timeline(self) -> tuple[Phase, ...]:
        """Each new state that `changes` give a function, a dependency or the account, in order of time."""
        return self._timeline

    def phases(self, owner: str) -> list[Phase]:
        """The states of one of them, such as "functions.api" or "dependencies.db", from its own at time 0 on."""
        return self._phases[owner]

    def phases_of(self, node: str) -> list[Phase]:
        """The states of a source's function, or of a workflow."""
        return self.phases(self.owner_of(node))

    def owner_of(self, node: str) -> str:
        """The path of a source's function, or of a workflow."""
        return f"workflows.{node}" if node in self.workflows else f"functions.{function_of(node)}"

    def versions(self, name: str) -> list[Function]:
        """A source as it starts, and as each change leaves it, in the short form. For a workflow, its node."""
        if name in self.workflows:
            return [self._wiring.as_function(name, phase.settings) for phase in self.phases_of(name)]
        return [phase.settings.short_form(name.partition(".")[2]) for phase in self.phases_of(name)]

    def traffic_phases(self, name: str) -> list[tuple[float, Traffic]]:
        """A source's or a workflow's traffic from each time on, with its daily cycle set to the scenario's clock."""
        versions = zip(self.phases_of(name), self.versions(name), strict=True)
        hour = self.start_hour_utc
        return [(phase.at_s, one.traffic.starting_at(hour) if hour else one.traffic) for phase, one in versions]

    def entries(self) -> list[str]:
        """The sources and workflows that have traffic from outside, at some time in the run."""
        return list(self._entries)

    @cached_property
    def _entries(self) -> list[str]:
        changing = {phase.owner for phase in self._timeline}
        return [
            name
            for name, node in self.nodes.items()
            if not isinstance(node.traffic, NoTraffic)
            or (self.owner_of(name) in changing and any(one.traffic != NoTraffic() for one in self.versions(name)))
        ]

    def unknown_units(self) -> list[str]:
        """The dotted path of `write_units`, for each step that uses a table and does not say how much of it."""
        paths = tables.unknown_units(self.nodes, self.dependencies, self.path_of)
        return list(dict.fromkeys(map(self._wiring.in_workflow_terms, paths)))

    def unreserved(self) -> int:
        """The concurrency left to share among the functions with no reserved setting, at its least."""
        set_aside = self.account.reserved_by_others + sum(map(_allocated, self.functions.values()))
        return self.account.concurrency - set_aside

    def full_path(self, path: str) -> str:
        """A dotted path starts with the name of a function, a workflow or a dependency, or with a top-level key."""
        head, _, rest = path.partition(".")
        if head in Scenario.model_fields:
            names_a_function = head in self.functions and rest.split(".")[0] in Function.model_fields
            return f"functions.{path}" if names_a_function else path
        for table in ("functions", "workflows", "dependencies"):
            if head in getattr(self, table):
                return f"{table}.{path}"
        example, known = next(iter(self.functions)), [*self.functions, *Scenario.model_fields]
        if head in Function.model_fields:
            raise FieldError(path, f"say which function, as in '{example}.{path}'")
        guess = unknown("key", head, Function.model_fields)
        if not rest and "did you mean" in guess and not get_close_matches(head, known):
            raise FieldError(path, f"{guess} Put the function's name before it, as in '{example}.'")
        raise FieldError(path, unknown("function or key", head, known))

    def ordinary(self) -> Self:
        """The same scenario without the changes that replay an incident."""
        lasting = [change for change in self.changes if not change.incident]
        return self if len(lasting) == len(self.changes) else self.replace({"changes": lasting})

    def near_incidents(self, margin_s: float) -> Self:
        """The same scenario with no traffic further than `margin_s` from any incident that it replays."""
        quiet, busy_until_s = [], 0.0
        for change in sorted((one for one in self.changes if one.incident), key=lambda one: one.at_s):
            if change.at_s - margin_s > busy_until_s:
                quiet.append(Change(at_s=busy_until_s, until_s=change.at_s - margin_s, set={"traffic": 0}))
            busy_until_s = max(busy_until_s, (change.until_s or self.horizon_s) + margin_s)
        horizon_s = min(busy_until_s or self.horizon_s, self.horizon_s)
        return self.replace({"changes": [*self.changes, *quiet], "horizon_s": horizon_s})

    def scaled(self, factor: float, function: str | None = None) -> Self:
        """The same scenario with `factor` times the traffic, or that of one function or source, in its changes too."""
        checks.within(0, 1e9, factor=factor)
        chosen = {
            self.owner_of(name) + source_path(name).removeprefix(function_of(name)) + ".traffic"
            for name in self.entries()
            if function in (None, name, source_path(name), function_of(name))
        }
        if function is not None and not chosen:
            known = self.functions | self.nodes
            reason = NOTHING_TO_MULTIPLY if function in known else unknown("function", function, known)
            raise FieldError(f"{function}.traffic", reason)
        values: dict[str, Any] = {"changes": [self._scaled(change, factor, chosen) for change in self.changes]}
        for owner, one in self._owners.items():
            for key, traffic in traffics_of(one).items():
                if f"{owner}.{key}" in chosen:
                    values[f"{owner}.{key}"] = traffic.scaled(factor)
                    if isinstance(one, Function):  # a guess stays a guess
                        values[f"{owner}.unknown"] = one.unknown
        return self.replace(values)

    def _scaled(self, change: Change, factor: float, traffics: Collection[str]) -> Change:
        """Each traffic value that a change sets is read back from the scaled traffic that it gives."""
        values = dict(change.set)
        paths: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)  # by owner, its traffic's key, and key
        for path, value in values.items():
            if not is_multiple(path, value) and value != math.inf and change.until_s != change.at_s:
                owner, key = split(self.full_path(path), self._owners)
                traffic_key = ".".join(key.split(".")[: 3 if key.startswith("sources.") else 1])
                if f"{owner}.{traffic_key}" in traffics:
                    paths[owner, traffic_key][key] = path
        for (owner, traffic_key), by_key in paths.items():
            phases = self.phases(owner)
            now = phases[bisect_right(phases, change.at_s, key=lambda phase: phase.at_s) - 1].settings
            changed = now.replace({key: values[path] for key, path in by_key.items()})
            traffic = traffics_of(changed)[traffic_key].scaled(factor)
            for key, path in by_key.items():
                value = traffic
                for word in key.removeprefix(traffic_key).split(".")[1:]:
                    value = value[int(word)] if isinstance(value, tuple) else getattr(value, word)
                values[path] = value
        return change.replace({"set": values})

    def _repr_html_(self) -> str:
        own = {"horizon_s": self.horizon_s} | {key: value for key, value in self.__repr_args__() if key != "functions"}
        functions = {name: one.__repr_args__() for name, one in self.functions.items()}
        return settings_html(own.items(), functions)


def _allocated(function: Function) -> int:
    return allocated(function.most_provisioned(), function.reserved)
