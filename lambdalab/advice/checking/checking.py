"""From a template or a scenario, and perhaps an older one, to a check."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from lambdalab.advice.checking.accepting import read_acceptances
from lambdalab.advice.checking.examining import Version, examine
from lambdalab.advice.checking.result import Check
from lambdalab.advice.unknowns import is_resized_blindly
from lambdalab.aws.prices import Prices
from lambdalab.model.scenario import Scenario
from lambdalab.scenario_file.load_save import ScenarioFile, is_scenario_file, read_scenario_file
from lambdalab.support.errors import InputError
from lambdalab.support.formats import some_of
from lambdalab.templates.description import Template
from lambdalab.templates.reading import Location, read_template

Source = Location | Sequence[Location] | Scenario


def check(
    source: Source,
    base: Source | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
    prices: Prices | None = None,
    seed: int = 0,
    traffic: float = 1,
    accept: Location | None = None,
) -> Check:
    """What is wrong with a template at any traffic; with a scenario, also what happens at its traffic.

    Parameters
    ----------
    source
        A SAM or CloudFormation template, a CDK assembly, or a Terraform folder, file or plan. Or a list of those, as
        one application. Or a scenario, or its ``.toml`` file.
    base
        The same before a change. Both then run on one workload, and only what is new counts in `Check.fails`.
    parameters
        Values for the template's parameters or variables, over those of a scenario file.
    prices
        See `load_prices`.
    seed
        As in `simulate`.
    traffic
        For a scenario: ask about this many times its traffic.
    accept
        A TOML file of the findings that the team accepts: a table for each rule, with a reason for each function.

    Examples
    --------
    >>> import lambdalab as ll
    >>> found = ll.check(ll.example("template.yaml"))
    >>> found.findings[0].kind, found.findings[0].set
    ('throttled_to_dead_letters', {'Fulfil.trigger.maximum_concurrency': 5})
    >>> found.fails(), found.functions["Orders"]["timeout_s"]
    (True, 6)
    """
    file = _scenario_file(source)
    parameters = {**(file.parameters if file else {}), **(parameters or {})}
    template = _template(source, file, parameters)
    if parameters and not template:
        raise InputError("parameters: apply only to a template, or a scenario that names one; leave them out")
    if traffic != 1 and not file and not (base and _scenario_file(base)):
        raise InputError("traffic: a template has none to multiply; make a scenario of it with lambdalab import")
    accepted = read_acceptances(accept) if accept else {}
    examined = partial(examine, prices=prices, seed=seed, traffic=traffic, accepted=accepted)
    if base is None:
        return Check(examined(file, template), None)

    old_file = _scenario_file(base)
    old_template = _template(base, old_file, parameters | (old_file.parameters if old_file else {}), older=True)
    if not (file and old_file) and not (template and old_template):
        raise InputError("base: a template cannot be compared with a scenario that names none; give two of a kind")
    if file and old_file:
        old_file = _on_traffic_of(file, old_file)
    file, old_file = (file or _for(old_file, template)), (old_file or _for(file, old_template))
    if file and old_file and old_template:
        file, old_file = (_measured_on(old_template, one) for one in (file, old_file))
    new = examined(file, template)
    functions = new.diagnosis.experiment.scenario.functions if new.diagnosis else {}
    if resized := [name for name, function in functions.items() if is_resized_blindly(function)]:
        new.notes.append(
            f"The memory of {some_of(resized, most=3)} changes. The figures assume that the durations do not. "
            "Give cpu_share in the scenario to see what it does."
        )
    if template and old_template and _resolved(template) == _resolved(old_template):
        new.notes.append(
            f"Both versions read {template.path}, so no change to it shows; give the old template as base."
        )
    return Check(new, _older(old_file, old_template, examined, new))


def _resolved(template: Template) -> set[Path]:
    return {path.resolve() for path in template.paths}


def _scenario_file(source: Source) -> ScenarioFile | None:
    if isinstance(source, Scenario):
        return ScenarioFile(None, source.settings())
    if isinstance(source, list | tuple) and all(isinstance(one, str | PathLike) for one in source):
        if scenarios := [one for one in source if is_scenario_file(one)]:
            raise InputError(f"{scenarios[0]}: is a scenario; check it by itself, and list its templates in it")
        return None
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"check takes the path of a template or a scenario, or a Scenario, not {type(source).__name__}"
        )
    return read_scenario_file(source) if is_scenario_file(source) else None


def _template(
    source: Any, file: ScenarioFile | None, parameters: Mapping[str, Any], older: bool = False
) -> Template | None:
    path = file.template_path if file else source
    return None if path is None else read_template(path, parameters, older)


def _with_tables(file: ScenarioFile, tables: dict[str, Any]) -> ScenarioFile:
    return replace(file, settings=file.settings | {"functions": tables})


def _for(file: ScenarioFile | None, template: Template | None) -> ScenarioFile | None:
    """The workload of one version, for those of its functions that the other's template has."""
    if not file or not template or not template.functions:
        return None
    return _with_tables(file, {name: table for name, table in file.tables.items() if name in template.functions})


def _on_traffic_of(new: ScenarioFile, old: ScenarioFile) -> ScenarioFile:
    traffic = {name: {"traffic": table["traffic"]} for name, table in new.tables.items() if "traffic" in table}
    old = _with_tables(old, {name: table | traffic.get(name, {}) for name, table in old.tables.items()})
    settings = {key: value for key, value in old.settings.items() if key != "horizon_s"}
    return replace(old, settings=settings | {key: new.settings[key] for key in {"horizon_s"} & set(new.settings)})


def _measured_on(old: Template, file: ScenarioFile) -> ScenarioFile:
    """Durations were measured on what is deployed, so a change of memory changes them."""
    tables = dict(file.tables)
    for name, table in tables.items():
        if name in old.functions and (memory := old.functions[name].own["memory_mb"]).known:
            tables[name] = {"measured_at_mb": memory.value} | table
    return _with_tables(file, tables)


def _older(
    file: ScenarioFile | None, template: Template | None, examined: Callable[..., Version], new: Version
) -> Version:
    """The workload was written for the new version, and may not fit the old."""
    try:
        return examined(file, template, is_base=True)
    except InputError as error:
        if not template:
            raise
        new.notes.append(f"The base was not simulated, so whatever the run shows counts as new: {error}.")
        return examined(None, template)
