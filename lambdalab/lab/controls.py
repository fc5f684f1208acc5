"""The lab's controls: which settings get one. `editing` puts their values into the scenario's text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from lambdalab.aws import limits
from lambdalab.lab import shapes
from lambdalab.lab.editing import KeyPath
from lambdalab.lab.source import Loaded
from lambdalab.model.base import Model
from lambdalab.model.function import Function, Source
from lambdalab.model.scenario import Scenario
from lambdalab.model.traffic import NoTraffic, Ramp
from lambdalab.model.workflow import Workflow
from lambdalab.support.formats import rounded

Control = dict[str, Any]
Group = dict[str, Any]

MOST_SHOWN = 40  # functions, or dependencies, with controls and charts


class Widget(NamedTuple):
    """A slider with these `stops` beside a box for any number; or a list of `choices`; or, with neither, a tick box."""

    label: str
    stops: Sequence[float | None] = ()
    unset: str = ""  # what an empty box means
    choices: Sequence[tuple[str, str]] = ()


def _stops(low: float, high: float) -> list[float]:
    """Round numbers from `low` to `high`, about evenly spaced on a logarithmic scale."""
    numbers = (rounded(digits * 10.0**power) for power in range(-3, 8) for digits in (1, 1.5, 2, 3, 4, 5, 7))
    return [low, *(one for one in numbers if low < one < high and (low < 1 or one % 1 == 0)), high]


def _limit(label: str, low: int, high: int, unset: str = "no limit") -> Widget:
    return Widget(label, [*_stops(low, high), None], unset)


_TIMES_S = _stops(0.001, limits.MAX_TIMEOUT_S)
_TRIGGERS = (
    ("sync", "Synchronous calls"),
    ("async", "Asynchronous events"),
    ("sqs", "SQS queue"),
    ("stream", "Stream"),
)
_SCENARIO = {
    "horizon_s": Widget("Traffic lasts (s)", (10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21_600, 86_400)),
    "account.concurrency": Widget("Account concurrency", _stops(10, 10_000)),
}
_TRAFFIC = {
    "rate_per_s": Widget("Requests a second", _stops(0.001, 10_000)),
    "size": Widget("Requests together", _stops(1, 100_000)),
    "scale": Widget("Times the recorded traffic", _stops(0.1, 100)),
}
_SCHEDULE = {
    "size": Widget("Requests each time", _stops(1, 100_000)),
    "every_s": Widget("Repeats every (s)", (1, 10, 60, 300, 900, 3_600, 21_600, 86_400)),
    "at_s": Widget("First comes at (s)", (0, *_stops(1, 86_400))),
}
_HANDLER = {"duration_s": Widget("Duration (s)", _TIMES_S), "init_s": Widget("Init (s)", (0, *_stops(0.1, 15)))}
_CONCURRENCY = {
    "reserved": Widget("Reserved concurrency", (0, *_stops(1, 900), None), "none"),
    "provisioned": Widget("Provisioned concurrency", (0, *_stops(1, 900))),
}
_OTHERS = {
    "timeout_s": Widget("Timeout (s)", _stops(1, limits.MAX_TIMEOUT_S)),
    "memory_mb": Widget("Memory (MB)", (128, 256, 512, 1024, 1769, 2048, 3008, 4096, 6144, 8192, 10_240)),
    "error_rate": Widget("Share that fails", (0, *_stops(0.001, 1))),
}
_THROTTLE = {
    "rate_per_s": Widget("Throttle (requests a second)", _stops(1, 10_000)),
    "burst": Widget("Throttle's burst", _stops(1, 5_000)),
}
_TRIGGER = {
    "kind": Widget("Invoked by", choices=_TRIGGERS),
    "retry.attempts": Widget("Caller's tries", range(1, 11)),
    "retry.timeout_s": Widget("Caller's timeout (s)", (*_stops(0.1, 100), None), "none"),
    **{f"throttle.{key}": widget for key, widget in _THROTTLE.items()},
    "shards": Widget("Shards", _stops(1, 500)),
    "batch_size": Widget("Batch size", _stops(1, 1_000)),
    "visibility_timeout_s": Widget("Visibility timeout (s)", _stops(1, 3_600)),
    "max_receive_count": _limit("Receives before dead-lettering", 1, 100),
    "maximum_concurrency": _limit("Maximum concurrency", 2, 1_000),
    "max_retries": Widget("Retries", (0, 1, 2, 3, 5, 10, 100, None), "no limit"),
    "partial_responses": Widget("Partial batch responses"),
    "bisect": Widget("Split a failed batch"),
}
_IF_MENTIONED = {  # rare settings, which no template gives
    "filter_share": Widget("Share that passes the filter", _stops(0.001, 1)),
    "fifo_groups": Widget("Message groups", _stops(1, 10_000)),
    "authorizer.tokens": Widget("Callers' tokens in use", _stops(1, 100_000)),
    "routes": Widget("Routes that share the traffic", _stops(1, 100)),
}
_BY_KIND = {
    ("async", "max_retries"): Widget("Retries", (0, 1, 2)),
    ("sqs", "batch_size"): Widget("Batch size", range(1, 11)),  # more needs a batching window
}
_DEPENDENCY = {
    "latency_s": Widget("Latency (s)", _TIMES_S),
    "workers": _limit("Calls served at once", 1, 1_000),
    "connections": _limit("Connections", 1, 5_000),
}
_PROVISIONED_TABLE = {
    "write_units": Widget("Write capacity (units)", _stops(1, 40_000)),
    "read_units": Widget("Read capacity (units)", _stops(1, 40_000)),
}
_ON_DEMAND_TABLE = {
    "warm_write_units": Widget("Warm write throughput (units)", _stops(4_000, 40_000)),
    "warm_read_units": Widget("Warm read throughput (units)", _stops(12_000, 40_000)),
    "max_write_units": Widget("Maximum write throughput (units)", _stops(1, 40_000)),
    "max_read_units": Widget("Maximum read throughput (units)", _stops(1, 40_000)),
}
_TABLE_KEYS = {"keys": _limit("Keys in use", 1, 1_000, "very many")}
_MOST_ALIKE = 4  # Maps, changes, outages or parts of a mix
_UNKNOWN = {"unknown": True, "value": None}
_CENTRES = ("median", "mean")  # of a distribution


def controls_of(loaded: Loaded) -> dict[str, Any]:
    """Groups of controls: those that come `first`, each function's own, and those that come `last`."""
    scenario, template = loaded.scenario, loaded.template
    names = [*scenario.functions][:MOST_SHOWN]
    workloads = {name: _groups((f"Workload of {name}", _workload(scenario, name))) for name in names}
    workflows = [*scenario.workflows][:MOST_SHOWN]
    first = _groups(*((f"Workflow {name}", _of_workflow(scenario, name)) for name in workflows))
    if template:  # no template gives a workload, so that of every function is asked for in one place
        for name in (name for name in [*template.workflows][:MOST_SHOWN] if name not in scenario.workflows):
            rate = _control(_TRAFFIC["rate_per_s"], ["workflows", name, "traffic", "rate_per_s"], "")
            first += _groups((f"Workflow {name}", [rate | _UNKNOWN]))
        first += [group for name in names for group in workloads.pop(name)]
    incidents = _groups(("Outage or slowdown", _of_incidents(scenario)))
    last = _groups(*(_of_dependency(scenario, name) for name in [*scenario.dependencies][:MOST_SHOWN]))
    for name, throttle in [*scenario.apis.items()][:MOST_SHOWN]:
        last += _groups((f"API {name}", _described(throttle, ("apis", name), _THROTTLE)), folded=True)
    last += _groups(("Account and run", _described(scenario, (), _SCENARIO)), folded=True)
    functions = []
    for name in names:
        concurrency, *others = _of_function(scenario, name)
        functions.append((name, [*workloads.get(name, ()), concurrency, *incidents, *others]))
    return {"first": first, "functions": functions, "last": last}


def _groups(*titled: tuple[str, Iterable[Control]], folded: bool = False) -> list[Group]:
    """Those that have controls. A group that asks for something unknown is never folded."""
    listed = [(title, list(controls)) for title, controls in titled]
    return [
        {"title": title, "controls": controls, "folded": folded and not any(one["unknown"] for one in controls)}
        for title, controls in listed
        if controls
    ]


def _workload(scenario: Scenario, name: str) -> Iterator[Control]:
    """What a function is asked to do, and how long that takes it."""
    function, path = scenario.functions[name], ("functions", name)
    found = [*_traffic(function.traffic, (*path, "traffic"))] if name in scenario.sources() else []
    found += [*_described(function, path, _HANDLER), *_of_tables(scenario, function, path)]
    for key, source in function.sources.items():
        own, handler = (*path, "sources", key), {"duration_s": _HANDLER["duration_s"]}
        controls = [*_traffic(source.traffic, (*own, "traffic")), *_of_tables(scenario, source, own)]
        controls += _described(source, own, handler) if source.duration_s is not None else ()
        found += [control | {"label": f"{key}: {control['label']}"} for control in controls]
    return _marked(found, function)


def _of_tables(scenario: Scenario, handler: Function | Source, path: KeyPath) -> Iterator[Control]:
    """The capacity that a handler takes of each table that it uses, or that its template lets it use."""
    steps = {step.uses: step for step in reversed(handler.steps or ())}
    permitted = [limit.name for limit in scenario.unread if path[2:] == () and path[1] in limit.functions]
    for name in (name for name, one in scenario.dependencies.items() if one.table and name in (*steps, *permitted)):
        for key, kind in (("write_units", "Write"), ("read_units", "Read")):
            widget = Widget(f"{kind} units on {name}, each call", (0, 0.5, *_stops(1, 400)))
            control = _control(widget, [*path, "uses", name, key], "The table's capacity that one call takes.")
            is_known = name in steps and steps[name].states_units()
            yield control | ({"value": getattr(steps[name], key) or 0} if is_known else _UNKNOWN)


def _of_function(scenario: Scenario, name: str) -> list[Group]:
    function, path = scenario.functions[name], ("functions", name)
    groups = _groups((f"Concurrency of {name}", _marked(_described(function, path, _CONCURRENCY), function)))
    for source in scenario.sources_of(name):
        trigger, key = scenario.nodes[source].trigger, source.partition(".")[2]
        widgets = _TRIGGER | {
            dotted: one for dotted, one in _IF_MENTIONED.items() if dotted.partition(".")[0] in trigger.model_fields_set
        }
        widgets |= {dotted: one for dotted, one in _IF_MENTIONED.items() if f"trigger.{dotted}" in function.unknown}
        if any(step.calls == source for node in scenario.nodes.values() for step in node.steps):
            del widgets["kind"]  # a call needs `sync`
        if source not in scenario.entries():  # the trigger's retry is that of callers from outside
            widgets = {dotted: one for dotted, one in widgets.items() if not dotted.startswith("retry.")}
        controls = _described(trigger, (*path, *(("sources", key) if key else ()), "trigger"), widgets)
        groups += _groups((f"Trigger of {source}", _marked(controls, function)))
    others = _marked(_described(function, path, _OTHERS), function)
    return groups + _groups(("Timeout, memory and errors", others), folded=True)


def _marked(controls: Iterable[Control], function: Function) -> Iterator[Control]:
    """A control for a guess is empty, until the reader fills it in."""
    for control in controls:
        key = ".".join(map(str, control["path"][2:]))
        # Traffic that is known for a part of the day is listed as unknown too.
        is_guess = key.removesuffix(".kind") in function.unknown or (
            key.removesuffix(".rate_per_s") in function.unknown and not control["value"]
        )
        yield control | _UNKNOWN if is_guess else control


def _of_incidents(scenario: Scenario) -> Iterator[Control]:
    """A list to choose one from. Then the times of that, and of any other change or outage."""
    chosen, present = shapes.incident_in(scenario)
    offered = [(path, name) for path, (name, _) in shapes.incidents(scenario).items()]
    choices = [("", "None"), *(one for index, one in enumerate(offered) if index < 4 * MOST_SHOWN or one[0] == present)]
    yield _control(Widget("Incident", choices=choices), ["incident"], "Something that goes wrong for a while.", present)
    for index, change in [*enumerate(scenario.changes)][:_MOST_ALIKE]:
        name = "" if index == chosen else f"Change {index + 1}: "
        yield from _of_period(scenario, name, ("changes", index, "at_s"), change.at_s, change.until_s)
        for key, value in change.set.items():
            if key.endswith((".duration_s", ".latency_s")) and isinstance(value, int | float):
                widget = Widget(f"{name}A call then takes (s)", _TIMES_S)
                yield _control(widget, ["changes", index, "set", key], f"{key} during the change.", value)
    for name, dependency in [*scenario.dependencies.items()][:MOST_SHOWN]:
        for index, outage in [*enumerate(dependency.outages)][:_MOST_ALIKE]:
            path = ("dependencies", name, "outages", index, "start_s")
            yield from _of_period(scenario, f"Outage of {name}: ", path, outage.start_s, outage.end_s)


def _of_period(scenario: Scenario, name: str, path: KeyPath, start_s: float, end_s: float | None) -> Iterator[Control]:
    stops = [rounded(scenario.horizon_s * step / 40) for step in range(41)]
    yield _control(Widget(f"{name}Starts at (s)", stops[:-1]), path, "Time from the start of the run.", start_s)
    lasts = Widget(f"{name}Lasts (s)", stops[1:], "for good" if path[0] == "changes" else "")
    yield _control(lasts, [*path[:-1], "lasts_s"], "", None if end_s is None else round(end_s - start_s, 6))


def _of_dependency(scenario: Scenario, name: str) -> tuple[str, Iterator[Control]]:
    dependency, path = scenario.dependencies[name], ("dependencies", name)
    if not (table := dependency.table):
        return f"Dependency {name}", _described(dependency, path, _DEPENDENCY)
    widgets = (_PROVISIONED_TABLE if table.is_provisioned() else _ON_DEMAND_TABLE) | _TABLE_KEYS
    if isinstance(table.keys, tuple):  # no one number stands for weights
        del widgets["keys"]
    return f"Table {name}", _described(table, (*path, "table"), widgets)


def _of_workflow(scenario: Scenario, name: str) -> list[Control]:
    """Its traffic, the items and the cap of each of its first few Maps, and its other unknowns."""
    workflow, path = scenario.workflows[name], ("workflows", name)
    found = [*_traffic(workflow.traffic, (*path, "traffic"))]
    for key, state in [one for one in workflow.machine.states.items() if one[1].type == "Map"][:_MOST_ALIKE]:
        if isinstance(items := workflow.items_of(key), float):
            widget = Widget(f"{state.name}: items", _stops(1, 100_000))
            control = _control(widget, [*path, "items", key], "The items that the Map goes through.", items)
            is_unknown = key not in workflow.items and state.items is None
            found.append(control | _UNKNOWN if is_unknown else control)
        most = limits.DISTRIBUTED_MAP_CONCURRENCY if state.children else limits.INLINE_MAP_CONCURRENCY
        widget, keys = Widget(f"{state.name}: MaxConcurrency", _stops(1, most)), ["states", key, "MaxConcurrency"]
        found.append(_control(widget, [*path, *keys], "The items that one execution runs at once.", state.concurrency))
    return [*found, *_of_payload(workflow, path)]


def _of_payload(workflow: Workflow, path: KeyPath) -> Iterator[Control]:
    """What else only the payload would say: which way each Choice goes, and how long each wait lasts."""
    missing = dict(workflow.missing())
    for key, state in workflow.machine.states.items():
        for branch in state.choices[:-1]:  # the last takes the rest
            widget = Widget(f"{state.name}: share that goes to {branch}", [step / 20 for step in range(21)])
            control = _control(
                widget, [*path, "branches", key, branch], "", workflow.branches.get(key, {}).get(branch, 0)
            )
            yield control if key in workflow.branches else control | _UNKNOWN
        if f"waits.{key}" in missing or isinstance(workflow.waits.get(key), float):
            widget = Widget(f"{state.name}: waits (s)", _stops(1, 86_400))
            control = _control(widget, [*path, "waits", key], "", workflow.waits.get(key))
            yield control if key in workflow.waits else control | _UNKNOWN


def _traffic(traffic: Any, path: KeyPath) -> Iterator[Control]:
    if isinstance(traffic, NoTraffic):
        return
    shape = shapes.shape_of(traffic)
    choices = [*shapes.SHAPES.items()]
    if shape not in shapes.SHAPES:
        choices.append((shape, f"Other ({shape})"))
    yield _control(Widget("Traffic", choices=choices), [*path, "shape"], "How requests are spread over time.", shape)
    yield from _amounts(traffic, path)
    for index, part in enumerate(getattr(traffic, "of", ())[:_MOST_ALIKE]):
        yield from (
            one | {"label": f"Part {index + 1}: {one['label']}"} for one in _amounts(part, (*path, "of", index))
        )


def _amounts(traffic: Any, path: KeyPath) -> Iterator[Control]:
    if not isinstance(traffic, Ramp):
        yield from _described(traffic, path, _SCHEDULE if shapes.shape_of(traffic) == "schedule" else _TRAFFIC)
        return
    usual, peak = shapes.usual_rate(traffic.rate_per_s), max(traffic.rate_per_s)
    label = "Usual requests a second" if traffic.rate_per_s[0] else "Peak requests a second"
    yield _control(_TRAFFIC["rate_per_s"]._replace(label=label), [*path, "rate_per_s"], "", usual)
    if peak > usual:
        widget = Widget("Peak, times the usual", (1.5, *_stops(2, 100)))
        yield _control(widget, [*path, "peak_times"], "", rounded(peak / usual, 3))


def _described(model: Model, path: KeyPath, controls: dict[str, Widget]) -> Iterator[Control]:
    """The controls for those settings that the model has, and that one value can stand for."""
    for dotted, control in controls.items():
        *outer, key = keys = dotted.split(".")
        owner: Any = getattr(model, outer[0], None) if outer else model
        if owner is None or key not in type(owner).model_fields:
            continue
        control, value = _BY_KIND.get((getattr(owner, "kind", ""), key), control), getattr(owner, key)
        label, meaning = control.label, (type(owner).model_fields[key].description or "").replace("`", "")
        if centre := next((one for one in _CENTRES if one in getattr(type(value), "model_fields", ())), None):
            label, value, keys = label.replace(" (", f", {centre} ("), getattr(value, centre), [*keys, centre]
        if not isinstance(value, Model):
            yield _control(control._replace(label=label), [*path, *keys], meaning, value)


def _control(widget: Widget, path: KeyPath, meaning: str, value: Any = None) -> Control:
    return widget._asdict() | {
        "path": path,
        "meaning": meaning,
        "value": value,
        "stops": [*widget.stops],
        "unknown": False,
    }
