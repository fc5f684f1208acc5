"""From exports to a scenario: fit each function and the idle limit, and then the traffic, on one clock."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

from lambdalab.fitting.account import fit_account
from lambdalab.fitting.application import connect
from lambdalab.fitting.application.graph import Graph
from lambdalab.fitting.backtest import Backtest
from lambdalab.fitting.clock import fit_on_one_clock
from lambdalab.fitting.estimates import Estimates, Given, Tables
from lambdalab.fitting.exports import Fittable, fittable
from lambdalab.fitting.function import FunctionFit, fit_function
from lambdalab.fitting.idle_limit import fit_idle_limit
from lambdalab.fitting.incidents import Replay
from lambdalab.fitting.options import by_function
from lambdalab.fitting.result import Fit
from lambdalab.fitting.with_template import (
    declared_scenario,
    given_by,
    leave_to_template,
    never_ran,
    not_seen,
    own_settings,
)
from lambdalab.io.tables import SOURCE_METRICS
from lambdalab.model.account import allocated
from lambdalab.model.scenario import Scenario
from lambdalab.model.triggers import Sync, Trigger
from lambdalab.observations.calm import disturbed_times
from lambdalab.observations.observed import Observed
from lambdalab.observations.reconcile import notes_about, observe
from lambdalab.observations.settings import PerFunction, proved_timeout_s
from lambdalab.scenario_file.load_save import ScenarioFile
from lambdalab.support.errors import SetupWarning
from lambdalab.templates.description import Template


def fit(*sources: Any, **options: Any) -> Scenario:
    """The scenario that logs or metrics show. `explain_fit` takes the same arguments, and gives the evidence too.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=0.1, init_s=2, traffic=ll.Steady(rate_per_s=4))
    >>> invocations = ll.simulate(ll.Scenario(functions={"api": api}), record=True).invocations()
    >>> fitted = ll.fit(invocations, timeout_s=30).functions["api"]
    >>> fitted.traffic, fitted.duration_s, fitted.init_s
    (Steady(rate_per_s=4.0), 0.1, 2.0)
    """
    found = explain_fit(*sources, **options)
    for note in found._left_out:
        warnings.warn(note, SetupWarning, stacklevel=2)
    return found.scenario


def explain_fit(
    *sources: Any,
    timeout_s: PerFunction[float] = None,
    architecture: PerFunction[str] = None,
    reserved: PerFunction[int] = None,
    provisioned: PerFunction[int] = None,
    trigger: PerFunction[str | Trigger] = None,
    cpu_share: PerFunction[float | str | PathLike[str]] = None,
    per_record_s: PerFunction[float] = None,
    rest_of_day: PerFunction[str] = None,
    account_concurrency: int | None = None,
    template: str | PathLike[str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Fit:
    """Fit a scenario, and mark each of its values as fitted or assumed.

    Parameters
    ----------
    *sources
        Exported logs and metrics, as `read_logs` takes them, or a collected folder. Or tables: invocations from
        `read_logs`, `Result.invocations` or a local run, and metrics. Metrics alone give a coarser scenario.
    timeout_s, architecture, reserved, provisioned, trigger, cpu_share, per_record_s, rest_of_day
        What a log does not show: one value for every function, or a dictionary by name, with ``"*"`` for the rest.
        `trigger` is ``"sync"``, ``"async"``, ``"sqs"``, ``"stream"`` or a whole trigger. `rest_of_day` is ``"idle"``
        or ``"same"``, for the hours that the exports do not cover. `cpu_share` may be the path of a Lambda Power
        Tuning result, or its link. What nothing gives is in the function's `unknown`.
    account_concurrency
        The account's limit. By default AWS's default, or more if the log needs it.
    template, parameters
        A SAM, CloudFormation or Terraform template, and values for its parameters. It then gives the functions, their
        names, their settings and who can send to whom. The exports give the rest.
    since, until
        Read only this part of the exports, as in `diagnose`.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=0.02, traffic=ll.Clumps(rate_per_s=0.6, size=6))
    >>> invocations = ll.simulate(ll.Scenario(functions={"api": api}), record=True).invocations()
    >>> found = ll.explain_fit(invocations)
    >>> found.scenario.functions["api"].traffic.size
    6.0
    >>> found.values().loc["api.timeout_s", "source"]
    'assumed'
    """
    options = {
        "timeout_s": timeout_s,
        "architecture": architecture,
        "reserved": reserved,
        "provisioned": provisioned,
        "trigger": trigger,
        "cpu_share": cpu_share,
        "per_record_s": per_record_s,
        "rest_of_day": rest_of_day,
    }
    exports = fittable(observe(*sources, template=template, parameters=parameters, since=since, until=until))
    observations, names = exports.observations, exports.names
    chosen = {names.get(name, name): own for name, own in by_function(options, observations.functions).items()}
    tuned = cpu_share.values() if isinstance(cpu_share, Mapping) else [cpu_share]
    inputs = [one for one in (*sources, *tuned) if isinstance(one, str | PathLike)]
    if observations.template:
        found = _fit_application(exports, observations.template, dict(parameters or {}), chosen, account_concurrency)
        inputs += observations.template.files
    else:
        found = _fit_functions(exports, chosen, account_concurrency)
    found = replace(found, _inputs=inputs, _left_out=exports.left_out)
    if not exports.incidents:
        return found
    return found.replaying(Replay.on(found.scenario, exports.incidents, observations.functions, names))


def _fit_functions(exports: Fittable, chosen: Mapping[str, Given], account_concurrency: int | None) -> Fit:
    """The fit with no template, in which no function sends to another."""
    functions = {name: fit_function(one, chosen[name], account_concurrency) for name, one in exports.calm.items()}
    for name, function in functions.items() if exports.incidents else ():
        if "timeout_s" in function.estimates.unknown and (proved_s := proved_timeout_s(exports.whole[name].calls)):
            function.estimates.fitted("timeout_s", proved_s, "calls reached it in an incident")
    account = fit_account(_observing(functions, exports.whole), account_concurrency, 0)
    tables, backtests = _fit_together(functions, chosen, account)
    scenario = Scenario(**_settings_of(_with_unknown_listed(tables)))
    return Fit(scenario, exports.notes + _notes_of(functions), tables, backtests, scenario)


def _observing(functions: Mapping[str, FunctionFit], whole: Mapping[str, Observed]) -> dict[str, FunctionFit]:
    """The fits, with their whole exports: an incident shows the account's limit, and who sends to whom."""
    return {name: function._replace(observed=whole[name]) for name, function in functions.items()}


def _fit_application(
    exports: Fittable,
    template: Template,
    parameters: dict[str, Any],
    chosen: dict[str, dict[str, Any]],
    account_concurrency: int | None,
) -> Fit:
    """The fit of a template's functions: each by itself, and then connected."""
    observations, whole, declared = exports.observations, exports.whole, declared_scenario(template)
    stated, functions, given = given_by(declared), {}, {}
    account_limit = account_concurrency or template.account_concurrency
    several_sources = [name for name in exports.calm if declared.functions[name].sources]
    for name, one in exports.calm.items():
        if name in several_sources:  # one queue's messages are not all of its requests
            one, whole = _without_feeds(one), {**whole, name: _without_feeds(whole[name])}
        elif stated[name].get("trigger") == Sync() and one.has("AsyncEventsReceived"):
            chosen[name].setdefault("trigger", "async")  # no template says whether a function's caller waits
        given[name] = _together(stated[name], chosen[name])
        functions[name] = fit_function(one, given[name], account_limit)
    others = [own for name, own in stated.items() if name not in functions]
    held_by_others = sum(allocated(one.get("provisioned", 0), one.get("reserved")) for one in others)
    account = fit_account(_observing(functions, whole), account_limit, held_by_others)
    tables, backtests = _fit_together(functions, given, account, several_sources)
    as_logged = Scenario(**_settings_of(tables))

    idle = [name for name in functions if given[name].get("rest_of_day") == "idle"]
    disturbed = disturbed_times(exports.incidents)
    graph = Graph(observations, template, declared, _observing(functions, whole), as_logged.horizon_s, idle, disturbed)
    connect(graph)
    for name, one in exports.rare_jobs.items():
        functions[name] = fit_function(one, _together(stated[name], chosen[name]), account_limit)
        tables["functions", name] = functions[name].estimates
    for name, function in functions.items():
        leave_to_template(function.estimates, template.functions[name], chosen[name], as_logged.horizon_s)
    if template.account_concurrency and not account_concurrency:
        del tables["account",]
    if graph.unused_tables:
        tables[()].fitted("ignore_limits", graph.unused_tables, "nothing read or wrote these tables")
    tables |= {("functions", name): estimates for name, estimates in never_ran(template, observations).items()}
    tables |= {("workflows", name): estimates for name, estimates in graph.workflows.items()}
    notes = exports.notes + _notes_of(functions) + graph.notes
    if unlogged := [name for name in template.functions if ("functions", name) not in tables]:
        notes.append(
            f"There is no log of {', '.join(unlogged)}. Add one, or write `duration_s` and `traffic` in the scenario."
        )
        tables |= {("functions", name): estimates for name, estimates in not_seen(template, unlogged).items()}
    file = ScenarioFile(None, _settings_of(_with_unknown_listed(tables)), template.paths, parameters)
    return Fit(file.scenario(template), notes, tables, backtests, as_logged, (file, template))


def _without_feeds(observed: Observed) -> Observed:
    return replace(observed, metrics=observed.metrics.drop(columns=list(SOURCE_METRICS), errors="ignore"))


def _together(stated: Given, chosen: Given) -> Given:
    """The template's settings, under the user's options. To name the template's own kind of trigger changes nothing."""
    same_kind = "trigger" in stated and chosen.get("trigger") == stated["trigger"].kind
    return {**stated, **chosen, **({"trigger": stated["trigger"]} if same_kind else {})}


def _fit_together(
    functions: Mapping[str, FunctionFit],
    given: Mapping[str, Given],
    account: Estimates,
    several_sources: Collection[str] = (),
) -> tuple[Tables, dict[str, Backtest]]:
    """Fit what the functions share, and their traffic. Returns the scenario's tables, and the backtests."""
    # The time between a sample's windows is no pause in the traffic.
    logs = (one.observed for one in functions.values())
    platform = fit_idle_limit(log.calls for log in logs if not log.sampled and len(log.windows) < 2)
    shared = {"account": account.settings(), "platform": platform.settings()}
    clock, backtests = fit_on_one_clock(functions, given, shared, several_sources)
    tables: Tables = {(): clock, ("account",): account, ("platform",): platform}
    return tables | {("functions", name): function.estimates for name, function in functions.items()}, backtests


def _with_unknown_listed(tables: Tables) -> Tables:
    for estimates in tables.values():
        if unknown := tuple(dict.fromkeys(estimates.unknown)):
            estimates.assumed("unknown", unknown, "take out each one that you set")
    return tables


def _settings_of(tables: Tables) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for path, estimates in tables.items():
        table = settings
        for name in path:
            table = table.setdefault(name, {})
        table.update(own_settings(estimates))
    return settings


def _notes_of(functions: Mapping[str, FunctionFit]) -> list[str]:
    return notes_about({name: [note.rstrip(".") for note in one.estimates.notes] for name, one in functions.items()})
