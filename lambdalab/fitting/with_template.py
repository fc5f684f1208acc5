"""A fit that starts from a template: the logs give only what that cannot say."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lambdalab.fitting.estimates import Estimate, Estimates, Given
from lambdalab.model.account import MAX_CONCURRENCY
from lambdalab.model.base import of_kind
from lambdalab.model.scenario import Scenario
from lambdalab.model.traffic import DAY_S, NoTraffic, Poisson, Traffic
from lambdalab.observations.reconcile import Observations
from lambdalab.scenario_file.load_save import ScenarioFile
from lambdalab.scenario_file.template_links import Links
from lambdalab.scenario_file.with_template import GUESSES, stated_values
from lambdalab.templates.description import DeclaredFunction, Template
from lambdalab.templates.values import Place, Unknown

FROM_TEMPLATE = "template"  # as the source of an estimate
WEEK_S = 7 * DAY_S
SCHEDULE_MARGIN = 1.5  # for retries, and a few runs by hand
_STATED = ("memory_mb", "timeout_s", "architecture", "reserved", "provisioned")


def declared_scenario(template: Template) -> Scenario:
    """The scenario that the template alone gives, in an account that refuses none of its settings."""
    return ScenarioFile(None, {"account": {"concurrency": MAX_CONCURRENCY}}).scenario(template)


def given_by(scenario: Scenario) -> dict[str, Given]:
    """Each function's settings in the `declared_scenario`, as a fit takes them."""
    given: dict[str, Given] = {}
    for name, function in scenario.functions.items():
        own: dict[str, Any] = {key: getattr(function, key) for key in _STATED if key not in function.unknown}
        if not isinstance(own.get("provisioned"), int):
            own.pop("provisioned", None)
        if "trigger" not in function.unknown:
            alone = {key: None for key in ("api", "authorizer", "table") if getattr(function.trigger, key, None)}
            own["trigger"] = function.trigger.replace(alone)
        given[name] = own
    return given


def leave_to_template(estimates: Estimates, function: DeclaredFunction, options: Given, horizon_s: float) -> None:
    """Mark what the template says as its own, so that the file does not repeat it. The user's `options` stay."""
    settings = function.settings()
    known = {key: value for key, value in stated_values(function).items() if not isinstance(value, Unknown)}
    logged_mb = estimates.values["memory_mb"]
    if logged_mb.source == "fitted" and known.get("memory_mb", logged_mb.value) != logged_mb.value:
        estimates.notes.append(f"The log ran at {logged_mb.value:,} MB, but the template has {known['memory_mb']:,}.")
        if known["memory_mb"] < logged_mb.value and "cpu_share" not in estimates.settings():
            reason = "it may be slower with less memory; give --cpu-share, or a newer log"
            estimates.not_fitted("duration_s", estimates.settings()["duration_s"], reason)
    for key in _STATED:
        if settings[key].known and key not in options:
            estimates.values[key] = Estimate(known.get(key), FROM_TEMPLATE, _where(settings[key].place))
    if not isinstance(scheduled := function.traffic(), Unknown):
        fitted = estimates.settings().get("traffic", NoTraffic())
        per_day = of_kind(Traffic, scheduled).expected_requests(WEEK_S) / 7
        if fitted.expected_requests(horizon_s) > SCHEDULE_MARGIN * (1 + per_day * math.ceil(horizon_s / DAY_S)):
            estimates.notes.append("It ran more often than its schedule would run it, so the exports give its traffic.")
            # On loading, the schedule would take the place of traffic that is listed as unknown.
            estimates.unknown = ["traffic.rate_per_s" if key == "traffic" else key for key in estimates.unknown]
        else:
            estimates.values["traffic"] = Estimate(scheduled, FROM_TEMPLATE, _where(function.triggers[0].place))
    estimates.unknown = [key for key in estimates.unknown if key not in _STATED or not settings[key].known]
    if settings["trigger.kind"].known and options.get("trigger", known["trigger.kind"]) == known["trigger.kind"]:
        estimates.values["trigger"] = Estimate(
            estimates.values["trigger"].value, FROM_TEMPLATE, _where(settings["trigger.kind"].place)
        )
    if "snapstart" in estimates.values and settings["snapstart"].known:
        snapstart, source, evidence = estimates.values.pop("snapstart")
        if known.get("snapstart"):  # the template turns it on, and the log gives its time
            estimates.values["snapstart.restore_s"] = Estimate(snapstart.restore_s, source, evidence)


def _where(place: Place) -> str:
    return f"line {place.line} of {Path(place.file).name}"


def own_settings(estimates: Estimates) -> dict[str, Any]:
    """What the file holds, with its dotted keys as nested tables."""
    settings: dict[str, Any] = {}
    for path, (value, source, _) in estimates.values.items():
        if value is not None and source != FROM_TEMPLATE:
            *outer, key = path.split(".")
            table = settings
            for name in outer:
                table = table.setdefault(name, {})
            table[key] = [step.settings() for step in value] if key == "steps" else value
    return settings


def never_ran(template: Template, observations: Observations) -> dict[str, Estimates]:
    """The estimates for the functions that never ran."""
    found = {}
    sources = Links(template, {}, {}).sources
    for name in observations.never_ran:
        found[name] = estimates = Estimates()
        for source in sources[name]:
            if not source.has_traffic():
                prefix = f"sources.{source.name}." * bool(source.name)
                estimates.fitted(f"{prefix}traffic", Poisson(rate_per_s=0), "it never ran")
        estimates.guessed("duration_s", GUESSES["duration_s"], "it never ran")
    return found


def not_seen(template: Template, names: Iterable[str]) -> dict[str, Estimates]:
    """The functions with no exports, if nothing else gives their traffic. They may be busy."""
    fed = Links(template, {}, {}).fed
    return {
        name: Estimates(unknown=["traffic.rate_per_s"])
        for name in names
        if isinstance(template.functions[name].traffic(), Unknown) and name not in fed
    }
