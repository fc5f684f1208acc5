"""Which functions of the exports can be fitted, and on which of their calls."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from lambdalab.fitting.function import lacking
from lambdalab.logs.streams import UNNAMED_FUNCTION
from lambdalab.model.scenario import MAX_FUNCTIONS
from lambdalab.observations.calm import passing, without_incidents
from lambdalab.observations.incidents import Incident, find_incidents
from lambdalab.observations.observed import Observed
from lambdalab.observations.reconcile import Observations, resource_names
from lambdalab.support.errors import InputError
from lambdalab.support.formats import counted
from lambdalab.templates.description import DeclaredFunction
from lambdalab.templates.values import Unknown


class Fittable(NamedTuple):
    """The functions that can be fitted.

    Attributes
    ----------
    names
        The scenario's name for each, by its name in the exports.
    calm, whole
        Each one's exports by its name in the scenario: without the `incidents`, and with them.
    rare_jobs
        The exports of those with too few calls to show a rate, but whose schedule is in the template.
    left_out
        Those of the `notes` that name a function which cannot be fitted.
    """

    observations: Observations
    incidents: list[Incident]
    names: dict[str, str]
    calm: dict[str, Observed]
    whole: dict[str, Observed]
    rare_jobs: dict[str, Observed]
    notes: list[str]
    left_out: list[str]


def fittable(observations: Observations) -> Fittable:
    incidents = passing(find_incidents(observations))
    calm = without_incidents(observations, incidents) if incidents else observations
    functions, reasons, untimed = _with_enough_calls(calm)
    rare_jobs = {name: one for name, one in functions.items() if lacking(one)}
    functions = {name: one for name, one in functions.items() if name not in rare_jobs}
    if not functions:
        reason = next(iter([*reasons.values(), *map(lacking, rare_jobs.values())]), "no invocation has a time")
        raise InputError(f"nothing could be fitted: {reason}")
    names = _scenario_names(functions)
    left_out = [f"Left out: {name}, because {reason}." for name, reason in reasons.items()]
    notes = observations.notes + left_out
    if untimed:
        notes.append(f"The fit leaves out {counted(untimed, 'invocation')} with no time.")
    notes += [f"{name!r} is named {new!r} here: a name holds no dot." for name, new in names.items() if name != new]
    renamed = {names[name]: one for name, one in functions.items()}
    whole = {new: observations.functions[name] for name, new in names.items()} if incidents else renamed
    return Fittable(observations, incidents, names, renamed, whole, rare_jobs, notes, left_out)


def _with_enough_calls(observations: Observations) -> tuple[dict[str, Observed], dict[str, str], int]:
    """Those functions, with only their timed calls; why each other one is left out; and how many calls have no time."""
    if observations.metrics.empty and math.isnan(observations.first_s):
        raise InputError(
            "the log has no timestamps, so its traffic cannot be fitted; "
            "export it with them, as with: aws logs tail /aws/lambda/NAME --since 1d > NAME.log, "
            "or with @timestamp in Logs Insights"
        )
    template, queues = observations.template, resource_names(observations.metrics)
    functions, left_out, untimed = {}, {}, 0
    for name, one in observations.functions.items():
        if not (timed := np.isfinite(one.calls.start_s + one.calls.end_s + one.calls.duration_ms)).all():
            one, untimed = replace(one, calls=one.calls[timed]), untimed + (~timed).sum()
        if name in queues and not len(one.calls):
            continue
        if template and name not in template.functions:
            example = next(iter(get_close_matches(name, template.functions, cutoff=0)), "NAME")
            left_out[name] = (
                f"no function of {template.path} is deployed as {name!r:.80}; name it, as in {example}=FILE"
            )
        elif (reason := lacking(one)) and not (len(one.calls) and template and _is_job(template.functions[name])):
            left_out[name] = reason
        else:
            functions[name] = one
    if len(functions) > MAX_FUNCTIONS:
        raise InputError(f"the input has {len(functions):,} functions, over the limit of {MAX_FUNCTIONS:,}; fit some")
    return functions, left_out, untimed


def _is_job(function: DeclaredFunction) -> bool:
    """Whether only a schedule invokes it."""
    return len(function.sources()) == 1 and not isinstance(function.traffic(), Unknown)


def _scenario_names(names: Collection[str]) -> dict[str, str]:
    """A name for each function that a scenario allows: no dot or control character, and no two alike."""
    allowed = {name: re.sub(r"[.\x00-\x1f]", "_", name)[:190] or UNNAMED_FUNCTION for name in names}
    taken = {name for name in names if allowed[name] == name}
    for name in names:
        if allowed[name] != name:
            stem, copy = allowed[name], 1
            while allowed[name] in taken:
                copy += 1
                allowed[name] = f"{stem}_{copy}"
            taken.add(allowed[name])
    return allowed
