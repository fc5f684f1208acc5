"""What a template says about an application, under the scenario's names, whichever language it is in."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from lambdalab.model.unread import UnreadLimit
from lambdalab.templates.resources import (
    LATEST,
    Acceptance,
    Omission,
    Property,
    Refusal,
    Resource,
    Target,
    same_version,
)
from lambdalab.templates.values import Place, Unknown, doubt_in

Settings = dict[str, Property]  # by dotted path, such as "trigger.batch_size"
Traffic = dict[str, Any] | Unknown  # as a scenario's table for it, with time 0 at midnight in UTC


@dataclass(eq=False)
class DeclaredTrigger:
    """One way in which a function is invoked.

    `kind` is the scenario's, or None for one that is not simulated. `settings` hold for the trigger by itself, and
    `wiring` has those that involve other parts of the scenario: its API, throttle, authorizer and table.
    """

    kind: str | Unknown | None
    source: str  # in words
    target: Target
    by: Resource  # what declares it
    doubt: Unknown | None = None
    enabled: bool | Unknown = True
    settings: Settings = field(default_factory=dict)
    wiring: Settings = field(default_factory=dict)
    feed: Resource | None = None  # the queue, stream, table, topic, bucket or bus that it reads
    path: list[Resource] = field(default_factory=list)  # the other resources that its requests pass
    limits: list[UnreadLimit] = field(default_factory=list)  # beyond those of these resources
    authorizer: "DeclaredTrigger | None" = None
    filtered: bool = False
    traffic: Traffic | None = None  # that of a schedule
    period_s: Property | None = None  # the shortest time between two runs of that schedule
    misses_provisioned: bool = False
    reads_dead_letters: bool = False  # its queue is where failures are sent
    endpoint: Property | None = None  # the property that names the function

    @property
    def place(self) -> Place:
        return self.by.source or self.by.place


class Provision(NamedTuple):
    """Provisioned concurrency. `amount` holds a count, or the scenario's table for a schedule or for tracking."""

    target: Target
    amount: Property
    limits: tuple[UnreadLimit, ...] = ()


class InferredLink(NamedTuple):
    """An inference that a function `sends` to a function or a workflow, or `calls` it, `through` some resource.

    `by` is the trigger that it would set off, or None for a workflow. If it is `filtered`, only some events arrive.
    """

    verb: str
    to: str
    evidence: str
    by: DeclaredTrigger | None
    through: Resource
    filtered: bool = False


@dataclass(eq=False)
class DeclaredFunction:
    """One function. The first of its `triggers` is the scenario's `trigger`, and the others are its `sources`.

    `supplied` are a scenario file's values for what the template leaves unknown. `lacking` says, by key, why a
    simulation of it would still rest on a guess.
    """

    name: str
    resource: Resource
    own: Settings
    triggers: list[DeclaredTrigger]
    provisions: list[Provision]
    links: list[InferredLink] = field(default_factory=list)
    possible_links: list[InferredLink] = field(default_factory=list)  # which policies that were not read may allow
    has_outside_table: bool = False  # it may use one that no template declares
    unreached: list[Provision] = field(default_factory=list)  # provisioned concurrency that nothing invokes
    refusals: list[Refusal] = field(default_factory=list)  # beyond those that the model's own limits give
    supplied: dict[str, Any] = field(default_factory=dict)
    lacking: dict[str, str] = field(default_factory=dict)
    inferred_senders: list[str] = field(default_factory=list)  # whose links to it the scenario uses
    first_source: str = ""  # the first trigger's name, if the scenario has that among the sources too

    def settings(self, trigger: DeclaredTrigger | None = None) -> Settings:
        """Its settings with those of one trigger, by default the first."""
        first = next(iter(self.triggers), None)
        if trigger := trigger or first:
            kind = trigger.kind or Unknown(f"{trigger.source} is not simulated")
            declared = Property(kind, trigger.place, "trigger", trigger.source, is_writable=False)
            settings = {"trigger.kind": declared} | trigger.settings
        else:
            kind = Unknown("nothing that was read invokes it")
            settings = {"trigger.kind": Property(kind, self.resource.place, "trigger", self.name, False).implying(kind)}
        settings = self.own | settings
        for key, value in self.supplied.items():
            if key in settings and not settings[key].known and (trigger is first or key in self.own):
                settings[key] = settings[key].holding(value)
        return settings

    def sources(self) -> dict[str, list[DeclaredTrigger]]:
        """Its triggers by the name of the scenario's source. Routes or senders with the same settings are one."""
        groups: dict[Any, list[DeclaredTrigger]] = {}
        for trigger in self.triggers:
            if trigger is self.triggers[0] or (trigger.kind and trigger.enabled is not False):
                values = {key: one.value for key, one in (trigger.settings | trigger.wiring).items()}
                is_polled = trigger.kind not in ("sync", "async")
                alike = trigger if is_polled else repr((trigger.kind, trigger.traffic is None, values))
                groups.setdefault(alike, []).append(trigger)
        sources: dict[str, list[DeclaredTrigger]] = {}
        for group in groups.values():
            name = _source_name(group[0])
            sources[f"{name}-{len(sources) + 1}" if name in sources else name] = group
        return sources

    def path_of(self, key: str, trigger: DeclaredTrigger | None) -> str | None:
        """The scenario's dotted path of a setting. None if it is of a trigger that is no source."""
        if not key.startswith("trigger.") or not trigger:
            return f"{self.name}.{key}"
        for index, (source, triggers) in enumerate(self.sources().items()):
            if trigger in triggers:
                return f"{self.name}.sources.{source}.{key}" if index or self.first_source else f"{self.name}.{key}"
        return None

    def set_aside(self) -> int:
        """The concurrency that it is known to take out of the account's pool, without any that is scaled."""
        provisioned = sum(one.amount.value for one in self.provisions if isinstance(one.amount.value, int))
        count = provisioned if (reserved := self.own["reserved"].value) is None else reserved
        return count if isinstance(count, int) else 0

    def sure_triggers(self) -> list[DeclaredTrigger]:
        """Those that exist whenever the function does."""
        return [trigger for trigger in self.triggers if trigger.doubt in (None, self.resource.doubt)]

    def omissions(self) -> Iterator[Omission]:
        resource, name = self.resource, self.name
        if resource.doubt:
            yield Omission(name, f"Whether it exists, as {resource.doubt.reason}: it is taken to, once", resource.place)
        for trigger in self.triggers:
            if trigger.doubt and trigger.doubt != resource.doubt:
                yield Omission(name, f"Whether {trigger.source} invokes it, as {trigger.doubt.reason}", trigger.place)
        settings = self.settings()
        if settings["snapstart"].value is True and "qualifier" in settings and settings["qualifier"].value == LATEST:
            yield Omission(name, f"SnapStart, which does nothing for calls to {LATEST}", settings["snapstart"].place)
        for one in self.provisions:
            if self.triggers and same_version(self.triggers[0].target, one.target) is False:
                yield Omission(name, "The bill for provisioned concurrency that its trigger misses", one.amount.place)

    def traffic(self, triggers: list[DeclaredTrigger] | None = None) -> Traffic:
        """What the schedules of one source give, if nothing else invokes it. By default that is the first source."""
        triggers = triggers or next(iter(self.sources().values()), [])
        live = [trigger for trigger in triggers if trigger.enabled]
        doubts = [one.doubt for one in live if one.doubt != self.resource.doubt]
        traffic = joined([one.traffic for one in live])
        return doubt_in(traffic, *doubts, *(one.enabled for one in live)) or traffic


def joined(parts: list[Traffic | None]) -> Traffic:
    """The traffic of several senders together. None stands for one that is no schedule."""
    if not parts or None in parts:
        return Unknown("no template gives it")
    return doubt_in(*parts) or (parts[0] if len(parts) == 1 else {"kind": "mix", "of": parts})  # type: ignore[return-value]


def _source_name(trigger: DeclaredTrigger) -> str:
    """The name of SAM's event, or else that of the queue, API or other resource that the requests come from."""
    if trigger.by.event:
        return trigger.by.event.replace(".", "-")
    feed = trigger.feed if trigger.feed and trigger.feed.body is not None else None  # not the default bus
    return (feed or next(iter(trigger.path), trigger.by)).label.rpartition("/")[2].replace(".", "-")


@dataclass(eq=False)
class DeclaredWorkflow:
    """A state machine. Its `definition` has only what decides an execution's course, and names the scenario's parts.

    `tasks` has the trigger that each Task sets off, and `states` each state as it is written.
    """

    name: str
    resource: Resource
    type: str
    definition: dict[str, Any]
    tasks: dict[str, DeclaredTrigger] = field(default_factory=dict)
    written_tables: set[str] = field(default_factory=set)
    states: dict[str, Resource] = field(default_factory=dict)
    traffic: Traffic = field(default_factory=lambda: joined([]))
    settings: Settings = field(default_factory=dict)


@dataclass(eq=False)
class Template:
    """An application as its templates declare it.

    `tables` and `apis` have the settings of the scenario's tables and of each API's throttle. `unread` are the limits
    that no simulation has, and `omissions` what else is left out. `files` are all that were opened.
    """

    paths: list[Path]
    functions: dict[str, DeclaredFunction]
    workflows: dict[str, DeclaredWorkflow] = field(default_factory=dict)
    tables: dict[str, Settings] = field(default_factory=dict)
    apis: dict[str, Settings] = field(default_factory=dict)
    unread: list[UnreadLimit] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    accepted: dict[tuple[str, str], Acceptance] = field(default_factory=dict)  # by rule, and function or workflow
    helpers: set[str] = field(default_factory=set)  # the CDK's own functions, which are left out
    region: str | None = None
    account: dict[str, float] = field(default_factory=dict)  # the quotas that `collect` read
    files: list[Path] = field(default_factory=list)
    resources: list[Resource] = field(default_factory=list)
    still_unread: list[UnreadLimit] | None = None  # once a scenario file has had its say

    @property
    def path(self) -> Path:
        return self.paths[0]

    @property
    def refusals(self) -> list[Refusal]:
        return [refusal for function in self.functions.values() for refusal in function.refusals]

    @property
    def account_concurrency(self) -> int | None:
        return int(self.account["concurrency"]) if "concurrency" in self.account else None

    @property
    def reserved_by_others(self) -> int:
        return int(self.account.get("reserved_by_others", 0))

    @property
    def not_simulated(self) -> list[Omission]:
        """All that a simulation leaves out: of each function, and of the whole."""
        own = [omission for function in self.functions.values() for omission in function.omissions()]
        limits = [
            Omission(
                one.functions[0] if len(one.functions) == 1 else None,
                f"{one.name}: {one.what.removesuffix('.')}",
                Place(one.file or "", one.line or 1),
            )
            for one in (self.unread if self.still_unread is None else self.still_unread)
        ]
        return list(dict.fromkeys(own + limits + self.omissions))

    def settings(self) -> Settings:
        """Every setting, by the dotted path that `Scenario.replace` takes."""
        settings = {
            f"dependencies.{name}.table.{key}": one for name, own in self.tables.items() for key, one in own.items()
        }
        settings |= {f"apis.{name}.{key}": one for name, own in self.apis.items() for key, one in own.items()}
        for name in self.functions:
            settings |= self._settings_of(name)
        return settings

    def setting(self, path: str) -> Property | None:
        """The template's side of a scenario's dotted path: where it is or would be written, and under which name."""
        name, _, key = path.removeprefix("functions.").removeprefix("dependencies.").partition(".")
        if name == "workflows":
            name, _, key = key.partition(".")
        if name in self.workflows and key.startswith("states."):
            state, _, inner = key.removeprefix("states.").partition(".")
            written = self.workflows[name].states.get(state)
            return written.get(inner.partition(".")[0]) if written and inner else None
        if name in self.workflows:
            return self.workflows[name].settings.get(key)
        if name == "apis":
            return self.apis.get(key.partition(".")[0], {}).get(key.partition(".")[2])
        if key.startswith("table."):
            return self.tables.get(name, {}).get(key.removeprefix("table."))
        return self._settings_of(name).get(f"{name}.{key}") if name in self.functions else None

    def _settings_of(self, name: str) -> Settings:
        function = self.functions[name]
        settings = {key: one for key, one in function.settings().items() if not key.startswith("trigger.")}
        for index, (source, triggers) in enumerate(function.sources().items() or [("", [])]):
            own = function.settings(triggers[0]) | triggers[0].wiring if triggers else function.settings()
            prefix = f"sources.{source}." if index or function.first_source else ""
            settings |= {prefix + key: one for key, one in own.items() if key.startswith("trigger.")}
        return {f"{name}.{key}": one for key, one in settings.items()}

    def only(self, names: Collection[str]) -> "Template":
        """The same with only some of its functions."""
        return replace(
            self,
            functions={name: function for name, function in self.functions.items() if name in names},
            unread=[one for one in self.unread if not one.functions or any(name in names for name in one.functions)],
            omissions=[one for one in self.omissions if one.function is None or one.function in names],
        )
