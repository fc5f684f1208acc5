"""Which of a template's inferred links, authorizers and workflows a scenario uses, given what its file says."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lambdalab.model.application import reachable
from lambdalab.model.steps import MAX_STEPS
from lambdalab.model.workflow import Workflow
from lambdalab.support.errors import InputError, unknown
from lambdalab.templates.description import DeclaredFunction, DeclaredTrigger, DeclaredWorkflow, InferredLink, Template
from lambdalab.templates.values import Unknown, as_list, as_mapping, section

Tables = Mapping[str, Mapping[str, Any]]  # a scenario file's, by function or by workflow

HANDLER_KEYS = {"duration_s", "per_record_s", "steps"}


class DeclaredSource(NamedTuple):
    """One source of a function, with the file's table for it. With no `name` it is the function's own trigger."""

    function: DeclaredFunction
    name: str
    triggers: list[DeclaredTrigger]
    table: Mapping[str, Any]

    @property
    def node(self) -> str:
        """Its name in a step."""
        return f"{self.function.name}.{self.name}" if self.name else self.function.name

    def has_traffic(self) -> bool:
        """Whether the file or a schedule gives it."""
        return "traffic" in self.table or not isinstance(self.function.traffic(self.triggers), Unknown)


class Links:
    """The graph of a scenario that has a template.

    `used` are each function's inferred links. `fed` are the sources and workflows that something sends to, and
    `filtered` those that get only a share of that. `feeds` and `waits_for` hold names of functions and workflows.
    """

    def __init__(self, template: Template, tables: Tables, workflows: Tables) -> None:
        self._template, self._tables, self._workflow_tables = template, tables, workflows
        self.sources = {name: _sources(one, tables.get(name, {})) for name, one in template.functions.items()}
        self._source_of = {one: source for own in self.sources.values() for source in own for one in source.triggers}
        self.used: dict[str, list[InferredLink]] = {name: [] for name in template.functions}
        self.fed: set[str] = set()
        self.filtered: set[str] = set()
        self.feeds: dict[str, set[str]] = defaultdict(set)
        self.waits_for: dict[str, set[str]] = defaultdict(set)
        self.authorizers: dict[str, str] = {}  # for each source that has one
        self.uses: dict[str, set[str]] = defaultdict(set)  # the dependencies that each function's steps name
        self._readers = defaultdict(list)  # of each table's stream
        for trigger, source in self._source_of.items():
            if "trigger.table" in trigger.wiring and "traffic" not in source.table:
                self._readers[trigger.wiring["trigger.table"].value].append(source.node)
        for name, function in template.functions.items():
            self._add_stated_steps(name)
            self._add_inferred_links(function)
            self._add_authorizers(name)
        self.workflows = {name: self._workflow(one) for name, one in template.workflows.items() if self._runs(one)}
        for name, table in workflows.items():
            self._add_steps(name, list(section(table, "tasks").values()))

    def steps(self, name: str) -> list[dict[str, Any]]:
        """A function's inferred links as steps."""
        nodes = {verb: [self._node(one) for one in self.used[name] if one.verb == verb] for verb in ("calls", "sends")}
        calls: list[dict[str, Any]] = [{"calls": node} for node in nodes["calls"]]
        return [*calls, {"sends": nodes["sends"]}] if nodes["sends"] else calls

    def undecided(self, function: DeclaredFunction) -> list[InferredLink]:
        """Its possible links that the file does not overrule, with `steps` or `traffic`."""
        links = [] if self._has_steps(function.name) else function.possible_links
        return [link for link in links if self._applies(link, function.name)]

    def _has_steps(self, name: str) -> bool:
        return any("steps" in table for table in _with_sources(self._tables.get(name, {})))

    def _node(self, link: InferredLink) -> str:
        return self._source_of[link.by].node if link.by else link.to

    def _connect(self, sender: str, verb: str, node: str) -> None:
        self.fed.add(node)
        self.feeds[sender].add(receiver := node.partition(".")[0])
        if verb == "calls":
            self.waits_for[sender].add(receiver)

    def _add_stated_steps(self, name: str) -> None:
        for table in _with_sources(self._tables.get(name, {})):
            self._add_steps(name, as_list(table.get("steps")))

    def _add_steps(self, name: str, steps: list[Any]) -> None:
        for step in map(as_mapping, steps):
            for verb in ("sends", "calls"):
                for node in as_list(step.get(verb)):
                    self._connect(name, verb, str(node))
            self.uses[name].add(table := str(step.get("uses")))
            if step.get("write_units") or not step.keys() & {"write_units", "read_units"}:
                for node in self._readers.get(table, ()):
                    self._connect(name, "sends", node)

    def _add_inferred_links(self, function: DeclaredFunction) -> None:
        """Those that the file does not overrule, with `steps` or `traffic`, and that close no loop."""
        name = function.name
        if self._has_steps(name):
            return
        too_many_calls = sum(link.verb == "calls" for link in function.links) >= MAX_STEPS
        taken = set()
        for link in function.links:
            applies = self._applies(link, name) and not (too_many_calls and link.verb == "calls")
            if applies and (node := self._node(link)) not in taken and name not in reachable(self.feeds, link.to):
                taken.add(node)
                self.used[name].append(link)
                self._connect(name, link.verb, node)
                self.filtered |= {node} if link.filtered else set()

    def _applies(self, link: InferredLink, sender: str) -> bool:
        if link.by is None:
            workflow, table = self._template.workflows.get(link.to), self._workflow_tables.get(link.to)
            if not workflow or link.filtered or not isinstance(workflow.traffic, Unknown):
                return False
            return self._needs_nothing(workflow) if table is None else "traffic" not in table
        if not (source := self._source_of.get(link.by)) or source.has_traffic():
            return False
        if link.verb == "calls" and self._has_handler(sender) and not self._has_handler(link.to):
            return False  # the caller's duration holds the wait already
        kind = as_mapping(source.table.get("trigger")).get("kind", link.by.kind)
        return (link.verb == "sends") == (kind in ("async", "sqs", "stream"))

    def _has_handler(self, name: str) -> bool:
        return any(HANDLER_KEYS & set(table) for table in _with_sources(self._tables.get(name, {})))

    def _add_authorizers(self, name: str) -> None:
        """One that has traffic of its own, as from its logs, runs by itself."""
        for source in self.sources[name]:
            trigger = next(iter(source.triggers), None)
            if trigger and trigger.authorizer and (called := self._source_of.get(trigger.authorizer)):
                stated = "authorizer" in as_mapping(source.table.get("trigger"))
                if stated or (self._has_handler(called.function.name) and not called.has_traffic()):
                    self.authorizers[source.node] = called.node
                    self._connect(name, "calls", called.node)

    def _runs(self, workflow: DeclaredWorkflow) -> bool:
        started = workflow.name in self.fed or (
            not isinstance(workflow.traffic, Unknown) and self._needs_nothing(workflow)
        )
        return started or workflow.name in self._workflow_tables

    def _needs_nothing(self, workflow: DeclaredWorkflow) -> bool:
        """Whether it can run with no word from the file, and none of its functions has the traffic that it makes."""
        model = Workflow(definition=workflow.definition, type=workflow.type)
        tasks = [name for name, state in model.machine.states.items() if state.integration]
        sources = [self._source_of.get(workflow.tasks[name]) if name in workflow.tasks else None for name in tasks]
        return not any(model.missing()) and all(source and not source.has_traffic() for source in sources)

    def _workflow(self, workflow: DeclaredWorkflow) -> dict[str, Any]:
        """Its table, with each Task led to the right source of its function."""
        table = dict(self._workflow_tables.get(workflow.name, {}))
        tasks = dict(section(table, "tasks"))
        for state, trigger in workflow.tasks.items():
            stated = as_mapping(tasks.get(state))
            if (source := self._source_of.get(trigger)) and not stated.keys() & {"calls", "sends", "uses"}:
                verb = "calls" if trigger.kind == "sync" else "sends"
                tasks[state] = {verb: source.node} | stated
                self._connect(workflow.name, verb, source.node)
        for table_name in workflow.written_tables:
            for node in self._readers.get(table_name, ()):
                self._connect(workflow.name, "sends", node)
        return {"definition": workflow.definition, "type": workflow.type} | table | {"tasks": tasks}


def _with_sources(table: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    yield table
    yield from map(as_mapping, section(table, "sources").values())


def _sources(function: DeclaredFunction, table: Mapping[str, Any]) -> list[DeclaredSource]:
    """The first is the function's own trigger, unless the file has a table under its name."""
    declared, stated = function.sources(), section(table, "sources")
    for name, own in stated.items():
        if name not in declared and "trigger" not in as_mapping(own) and declared:
            reason = unknown("source", name, declared)
            raise InputError(f"functions.{function.name}.sources.{name}: {reason} Or give it a trigger")
    first = next(iter(declared), "")
    function.first_source = first if first in stated else ""
    sources = [
        DeclaredSource(function, name, triggers, section(stated, name))
        if name != first or function.first_source
        else DeclaredSource(function, "", triggers, table)
        for name, triggers in declared.items()
    ]
    return sources if sources or stated else [DeclaredSource(function, "", [], table)]
