"""A scenario file's settings, completed from the template that it points at."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from lambdalab.aws import limits
from lambdalab.model.base import Model
from lambdalab.model.function import source_path
from lambdalab.model.unread import UnreadLimit
from lambdalab.scenario_file.template_links import HANDLER_KEYS, DeclaredSource, Links, Tables
from lambdalab.support.errors import InputError, unknown
from lambdalab.templates.description import DeclaredFunction, DeclaredTrigger, Settings, Template
from lambdalab.templates.properties import unread_limit
from lambdalab.templates.resources import LATEST
from lambdalab.templates.schedules import from_hour
from lambdalab.templates.values import Place, Unknown, as_mapping, section

NO_TRAFFIC = {"kind": "poisson", "rate_per_s": 0}
# What stands in for an unknown value, where that is not the model's default. None invents a timeout or a bottleneck.
GUESSES: dict[str, Any] = {
    "duration_s": 0.1,
    "traffic": NO_TRAFFIC,
    "timeout_s": 900,
    "trigger.kind": "sync",
    "trigger.visibility_timeout_s": limits.SQS_MAX_VISIBILITY_S,
    "trigger.dead_letter_retention_s": limits.SQS_MAX_RETENTION_S,
    "trigger.fifo_groups": 100,
    "trigger.shards": 4,
    "snapstart.restore_s": 0.5,
}
_NOT_IN_THE_MODEL = ("trigger.fifo", "snapstart")
_NO_RUN_NEEDS = ("qualifier", "runtime", "trigger.dead_letter_retention_s")
_OF_THE_GATEWAY = ("trigger.gateway", "trigger.gateway_timeout_s", "trigger.authorizer.tokens", "trigger.routes")
_MERGED = ("trigger", "snapstart", "trigger.authorizer", "trigger.throttle")  # key by key


@dataclass(frozen=True)
class _Assumed(Unknown):
    """An unknown whose stand-in depends on the template."""

    value: Any = None


def completed(template: Template, settings: Mapping[str, Any], refused: Collection[str] = ()) -> dict[str, Any]:
    """A scenario's settings: those of the template, under those of the file.

    This also records, in each function of `template`, what the file has `supplied` and what is still `lacking`. If the
    file names a kind of trigger, the first of that kind is its own. The settings of `refused` functions are not used.
    """
    tables = {name: table for name, table in settings.get("functions", {}).items() if name not in template.helpers}
    _check_names(template, tables, section(settings, "workflows"))
    for name, function in template.functions.items():
        table = tables.get(name, {})
        kind = None if "trigger" in _listed(name, table) else _flat(table).get("trigger.kind")
        function.triggers.sort(key=lambda trigger: kind is not None and trigger.kind != kind)
        function.inferred_senders = []
    links = Links(template, tables, section(settings, "workflows"))
    for name, used in links.used.items():
        for link in (link for link in used if link.by):
            template.functions[link.to].inferred_senders.append(name)
    hour = settings.get("start_hour_utc", 0)
    hour = hour if isinstance(hour, int | float) else 0
    functions = {
        name: _function(function, tables.get(name, {}), links, hour, name in refused)
        for name, function in template.functions.items()
    }
    _spread_lacking(template, links)
    for name, table in links.workflows.items():
        if not isinstance(traffic := template.workflows[name].traffic, Unknown):
            table.setdefault("traffic", from_hour(traffic, hour))
    template.still_unread = list(_still_unread(template, settings, links))
    parts = {
        "functions": functions,
        "workflows": section(settings, "workflows") | links.workflows,
        "dependencies": _dependencies(template, section(settings, "dependencies")),
        "apis": _under({name: _known(one) for name, one in template.apis.items()}, section(settings, "apis")),
        "unread": [*settings.get("unread", ()), *template.still_unread],
    }
    stated = {key: value for key, value in settings.items() if key != "ignore_limits"}
    merged = _under({"account": template.account, "region": template.region}, stated) | parts
    return {key: value for key, value in merged.items() if value or key in stated}


def place_of(template: Template, tables: Tables, path: str) -> Place | None:
    """Where the template gives the setting at a scenario's dotted path, unless the file does."""
    name, _, key = path.removeprefix("functions.").partition(".")
    setting = name in template.functions and key not in _flat(tables.get(name, {})) and template.setting(path)
    return setting.place if setting else None


def _check_names(template: Template, functions: Tables, workflows: Tables) -> None:
    if not template.functions:
        raise InputError(f"template: {template.path} declares no Lambda function; name one that does")
    for name in (name for name in functions if name not in template.functions):
        raise InputError(f"functions.{name}: not in {template.path}: {unknown('function', name, template.functions)}")
    for name, table in workflows.items():
        if name not in template.workflows and "definition" not in as_mapping(table):
            reason = unknown("workflow", name, template.workflows) if template.workflows else "give its definition"
            raise InputError(f"workflows.{name}: no definition of it was read in {template.path}: {reason}")


def _under(read: Mapping[str, Any], stated: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge, and what is stated wins."""
    both = [key for key in stated if isinstance(stated[key], Mapping) and isinstance(read.get(key), Mapping)]
    return {**read, **stated} | {key: _under(read[key], stated[key]) for key in both}


def _known(settings: Settings) -> dict[str, Any]:
    return {key: one.value for key, one in settings.items() if one.known and one.value is not None}


def _dependencies(template: Template, stated: Mapping[str, Any]) -> dict[str, Any]:
    """A file that gives the other capacity mode, or connections, takes the table's place."""
    tables = {}
    for name, settings in template.tables.items():
        own = section(stated, name)
        same_mode = section(own, "table").keys() - {"keys"} <= settings.keys()
        if same_mode and not own.keys() & {"connections", "proxy"}:
            tables[name] = {"table": _known(settings)}
    return _under(tables, stated)


def _still_unread(template: Template, settings: Mapping[str, Any], links: Links) -> Iterator[UnreadLimit]:
    """The template's limits that the file does not settle, and the parts that wait for a word from it."""
    ignored = settings.get("ignore_limits", [])
    if not isinstance(ignored, list) or not all(isinstance(name, str) for name in ignored):
        raise InputError("ignore_limits: must be a list of the names of limits, in quotes")
    stated = section(settings, "dependencies")
    given = {f"dependencies.{name}.table.{key}" for name in stated for key in section(stated[name], "table")}
    for limit in [*template.unread, *_left_out(template, links)]:
        functions = tuple(name for name in limit.functions if limit.name not in links.uses[name])
        if limit.name not in ignored and limit.name not in given and (functions or not limit.functions):
            is_simulated = functions != limit.functions  # for the other functions
            what = f"It is simulated, but not its use by {', '.join(functions)}" if is_simulated else limit.what
            yield limit.model_copy(update={"functions": functions, "what": what})


def _left_out(template: Template, links: Links) -> Iterator[UnreadLimit]:
    for name, workflow in template.workflows.items():
        functions = tuple(dict.fromkeys(trigger.target.function.label for trigger in workflow.tasks.values()))
        if functions and name not in links.workflows:
            what = "The workflow decides how many calls come at once, and which are retried"
            supply = f'Add [workflows."{name}"] with its traffic, in place of that of its functions'
            yield unread_limit(name, what, workflow.resource.place, supply, functions=functions)
    for source in (source for own in links.sources.values() if len(own) > 1 for source in own):
        if not source.has_traffic() and source.node not in links.fed:
            name, trigger = source.function.name, source.triggers[0]
            what = f"{name} is also invoked by {trigger.source}, whose traffic is unknown"
            path = f"{source_path(source.node)}.traffic"
            yield unread_limit(path, what, trigger.place, "Give that traffic", functions=(name,))
    for name, function in template.functions.items():
        for link in links.undecided(function):
            supply = f"Give the steps of {name}, or the traffic of {link.to}"
            yield unread_limit(f"{name}.steps", link.evidence, function.resource.place, supply, functions=(name,))
    guarded: dict[DeclaredTrigger, list[str]] = {}
    for source in (source for own in links.sources.values() for source in own if source.node not in links.authorizers):
        if source.triggers and (authorizer := source.triggers[0].authorizer):
            guarded.setdefault(authorizer, []).append(source.function.name)
    for authorizer, names in guarded.items():
        name = authorizer.target.function.label
        if not any(source.has_traffic() for source in links.sources.get(name, ())):
            what, supply = "The API waits for this authorizer before it passes a call on", f"Give {name}.duration_s"
            yield unread_limit(name, what, authorizer.place, supply, functions=tuple(dict.fromkeys(names)))


def _listed(name: str, table: Mapping[str, Any]) -> list[str]:
    listed = table.get("unknown", [])
    if not isinstance(listed, list | tuple) or not all(isinstance(key, str) for key in listed):
        raise InputError(f"functions.{name}.unknown: must be a list of keys")
    return list(listed)


def _flat(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        value = value.settings() if prefix + key in _MERGED and isinstance(value, Model) else value
        is_merged = prefix + key in _MERGED and isinstance(value, Mapping)
        flat |= _flat(value, f"{prefix}{key}.") if is_merged else {prefix + key: value}
    return flat


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """A key that is given whole takes the place of its parts."""
    table: dict[str, Any] = {}
    for path, value in flat.items():
        outer = [key for key in _MERGED if path.startswith(f"{key}.")]
        if flat.keys().isdisjoint(outer):
            inner = table
            for key in outer:
                inner = inner.setdefault(key.rpartition(".")[2], {})
            inner[path.removeprefix(f"{outer[-1]}.") if outer else path] = value
    return table


def _function(
    function: DeclaredFunction, table: Mapping[str, Any], links: Links, hour: float, refused: bool
) -> dict[str, Any]:
    """A function's table, with one for each of its further sources."""
    name, listed = function.name, _listed(function.name, table)
    sources = {source.name: source for source in links.sources[name]}
    stated_sources = section(table, "sources")
    read = {
        key: value for key, value in stated_values(function).items() if not refused and not key.startswith("trigger.")
    }
    all_sources_have_one = "" not in sources and all(
        HANDLER_KEYS & set(section(stated_sources, one)) for one in {*sources, *stated_sources}
    )
    if not HANDLER_KEYS & set(table) and not all_sources_have_one:
        read["duration_s"] = Unknown("no template gives it")
    read["init_s"] = Unknown("no template gives it")
    own = {key: value for key, value in table.items() if key not in ("unknown", "sources")}
    read |= _of_source(sources[""], listed, links, hour, refused) if "" in sources else {}
    values, function.supplied, unresolved, guessed = _merged(read, own, listed)
    function.lacking = _lacking(function, sources.get(""), unresolved, listed)
    function.lacking |= {"settings": "the model refuses these"} if refused else {}
    completed_sources = {}
    for source in (source for source in sources.values() if source.name):
        prefix = f"sources.{source.name}."
        its_list = [key.removeprefix(prefix) for key in listed if key.startswith(prefix)]
        read = _of_source(source, its_list, links, hour, refused)
        its_values, _, unresolved, its_guesses = _merged(read, source.table, its_list)
        completed_sources[source.name] = _nested(its_values)
        is_idle = "traffic" in unresolved and "traffic" not in source.table
        guessed = [key for key in guessed if not key.startswith(prefix)]
        guessed += [prefix + key for key in (["traffic"] if is_idle else its_guesses)]
        if not is_idle:
            function.lacking |= {
                prefix + key: why for key, why in _lacking(function, source, unresolved, its_list).items()
            }
    inferred = {"steps": steps} if (steps := links.steps(name)) else {}
    all_sources = {"sources": stated_sources | completed_sources} if stated_sources or completed_sources else {}
    return _nested(values | inferred) | all_sources | {"unknown": guessed + list(inferred)}


def _of_source(
    source: DeclaredSource, listed: Collection[str], links: Links, hour: float, refused: bool
) -> dict[str, Any]:
    """The template's values for one source: its trigger, its traffic, and what joins it to other parts."""
    function, trigger = source.function, next(iter(source.triggers), None)
    kind = None if "trigger" in listed else _flat(source.table).get("trigger.kind")
    read = {key: value for key, value in stated_values(function, kind, trigger).items() if key.startswith("trigger.")}
    if refused:
        read = {key: value for key, value in read.items() if key in ("trigger.kind", "trigger.gateway")}
    if trigger and "trigger.kind" in read:
        read |= _known(trigger.wiring)
        if "traffic" in source.table:  # which takes the place of the table's writes
            read.pop("trigger.table", None)
        if source.node in links.authorizers:
            read["trigger.authorizer.function"] = links.authorizers[source.node]
            tokens = Unknown("no template says how many tokens are in use")
            read |= {"trigger.authorizer.tokens": tokens} if read["trigger.authorizer.cache_s"] else {}
        else:
            read = {key: value for key, value in read.items() if not key.startswith("trigger.authorizer.")}
        if len(source.triggers) > 1 and read.keys() & {"trigger.api", "trigger.throttle.rate_per_s"}:
            why = "no template says how its traffic is shared between its routes, each of which has the whole throttle"
            read["trigger.routes"] = _Assumed(why, value=len(source.triggers))
        is_filtered = source.node in links.filtered or any(one.filtered for one in source.triggers)
        if is_filtered and source.node in links.fed:
            read["trigger.filter_share"] = Unknown("no template gives the share of events that passes its filter")
    if not isinstance(traffic := function.traffic(source.triggers), Unknown):
        read["traffic"] = from_hour(traffic, hour)
    elif source.node not in links.fed:
        read["traffic"] = traffic
    return read


def _merged(
    read: Mapping[str, Any], table: Mapping[str, Any], listed: Collection[str]
) -> tuple[dict[str, Any], dict[str, Any], dict[str, str], list[str]]:
    """The values by dotted key; those that the file supplies; why each other one is unknown; and all that are guesses.

    In rising order of strength: our guesses, the file's guesses, the template's values, and the file's.
    """
    given = _flat(table)
    doubted = {key: value for key, value in given.items() if key in listed or key.partition(".")[0] in listed}
    supplied = {key: value for key, value in given.items() if key not in doubted}
    known = {key: value for key, value in read.items() if not isinstance(value, Unknown)}
    unresolved = {key: value.reason for key, value in read.items() if key not in known and key not in supplied}
    if "trigger.kind" in known and "trigger.kind" in doubted:  # a guess at another trigger altogether
        doubted = {key: value for key, value in doubted.items() if not key.startswith("trigger.")}
    guessed = [key for key in listed if key not in known and f"{key}.kind" not in known]
    guessed += [key.removesuffix(".kind") for key in unresolved if key not in _NO_RUN_NEEDS + _NOT_IN_THE_MODEL]
    stated = {key: value for key, value in known.items() if key not in _NOT_IN_THE_MODEL}
    assumed = {key: one.value for key, one in read.items() if isinstance(one, _Assumed)}
    return _guesses(unresolved, known) | assumed | doubted | stated | supplied, supplied, unresolved, guessed


def _guesses(unresolved: Collection[str], known: Mapping[str, Any]) -> dict[str, Any]:
    """Stand-ins that AWS would allow beside what is known."""
    guesses = {key: GUESSES[key] for key in unresolved if key in GUESSES}
    if known.get("trigger.fifo") is not True:
        guesses.pop("trigger.fifo_groups", None)
    if "trigger.batch_window_s" in unresolved and known.get("trigger.batch_size", 0) > limits.SQS_BATCH_SIZE:
        guesses["trigger.batch_window_s"] = 1
    if "timeout_s" in guesses and (visibility_s := known.get("trigger.visibility_timeout_s")):
        guesses["timeout_s"] = min(guesses["timeout_s"], visibility_s)
    return guesses


def _lacking(
    function: DeclaredFunction, source: DeclaredSource | None, unresolved: Mapping[str, str], listed: Collection[str]
) -> dict[str, str]:
    """The unknowns that make a run of it say nothing, with their reasons."""
    harmless = {"init_s", *_NO_RUN_NEEDS, *_OF_THE_GATEWAY}
    trigger = next(iter(source.triggers), None) if source else None
    if not trigger or trigger.kind is not None:  # what callers invoke is taken as synchronous; what reads Kafka is not
        harmless.add("trigger.kind")
    if source and "traffic" in source.table:  # fitted to part of a day, say
        harmless.add("traffic")
    if trigger and trigger.by.type.endswith("::Authorizer"):  # its API feeds it, once it has a duration
        harmless.add("traffic")
    lacking = {key: reason for key, reason in unresolved.items() if key not in harmless}
    if "traffic.rate_per_s" in listed and trigger and trigger.kind in ("sqs", "stream"):
        lacking["traffic.rate_per_s"] = "a log shows batches, and only metrics count messages"
    if function.resource.has("CapacityProviderConfig"):
        lacking["a model"] = "it runs on Managed Instances"
    return lacking


def stated_values(
    function: DeclaredFunction, kind: Any = None, trigger: DeclaredTrigger | None = None
) -> dict[str, Any]:
    """The template's values, as the model takes them, with those of one trigger: by default the first.

    The trigger's are left out if the file names another `kind`.
    """
    settings = replace(function, supplied={}).settings(trigger)
    values = {key: setting.value for key, setting in settings.items()}
    trigger = trigger or next(iter(function.triggers), None)
    if trigger and trigger.misses_provisioned:
        values["provisioned"] = 0
    if isinstance(scaled := values["provisioned"], dict) and isinstance(reserved := values["reserved"], int):
        capped = {
            "max": min(scaled.get("max", 0), reserved),
            "count": [min(one, reserved) for one in scaled.get("count", ())],
        }
        values["provisioned"] = {key: capped.get(key, value) for key, value in scaled.items()}  # AWS gives no more
    if not isinstance(values.get("trigger.gateway"), str) or not settings["trigger.gateway_timeout_s"].stated:
        values.pop("trigger.gateway_timeout_s", None)
    if trigger and trigger.doubt not in (None, function.resource.doubt):
        values["trigger.enabled"] = trigger.doubt if trigger.kind in ("sqs", "stream") else None
    if values.get("qualifier") == LATEST:  # which has no snapshot. Left unset, so that a sweep can add provisioning
        values = {key: value for key, value in values.items() if not key.startswith(("snapstart", "qualifier"))}
    if kind is not None and kind != values["trigger.kind"]:
        values = {key: value for key, value in values.items() if not key.startswith("trigger.")}
    return {key: value for key, value in values.items() if value is not None}


def _spread_lacking(template: Template, links: Links) -> None:
    """A guess about a function is also one about those that it feeds, and those that wait for it."""
    affects = {name: set(receivers) for name, receivers in links.feeds.items()}
    for name, callees in links.waits_for.items():
        for callee in callees:
            affects.setdefault(callee, set()).add(name)
    waiting = [name for name, function in template.functions.items() if function.lacking]
    reached = set(waiting)
    for cause in waiting:  # which grows
        for name in sorted(affects.get(cause, set()) - reached):
            reached.add(name)
            waiting.append(name)
            if name in template.functions:
                template.functions[name].lacking = {"steps": f"it is linked to {cause}, which is not simulated"}
