"""One version of an application: its findings and, if it has a workload, how it runs."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from lambdalab.advice.checking.accepting import Acceptances, ByRuleAndName
from lambdalab.aws.prices import Prices
from lambdalab.scenario_file.load_save import ScenarioFile
from lambdalab.support.finding import Finding
from lambdalab.templates.description import DeclaredFunction, Template
from lambdalab.templates.values import Unknown

if TYPE_CHECKING:
    from lambdalab.advice.diagnosis import Diagnosis
    from lambdalab.advice.explanation import Explanation
    from lambdalab.advice.headroom import Headroom

FIGURES = ("requests", "failed", "unfinished", "dead_letters", "throttles", "cold_starts", "latency_p99_s")
_OF_THE_READER = ("trigger.fifo", "snapstart")  # keys that a scenario does not have


@dataclass
class Version:
    """`functions` holds each one's settings by dotted path, and `outcomes` the figures of those that were simulated."""

    findings: list[Finding]
    functions: dict[str, dict[str, Any]]
    acceptances: Acceptances
    template: Template | None = None
    outcomes: dict[str, dict[str, float]] = field(default_factory=dict)
    diagnosis: "Diagnosis | None" = None
    explanation: "Explanation | None" = None
    notes: list[str] = field(default_factory=list)
    tables_and_workflows_usd: float = 0  # in a month
    file_text: str = ""  # of the scenario file

    @property
    def headroom(self) -> "Headroom | None":
        return self.diagnosis.headroom if self.diagnosis else None

    @property
    def month_usd(self) -> float | None:
        functions_usd = sum(outcome["month_usd"] for outcome in self.outcomes.values())
        return functions_usd + self.tables_and_workflows_usd if self.outcomes else None


def examine(
    file: ScenarioFile | None,
    template: Template | None,
    prices: Prices | None,
    seed: int,
    traffic: float,
    accepted: ByRuleAndName,
    is_base: bool = False,
) -> Version:
    # These load the engine and pandas, which a file that is refused need not wait for.
    from lambdalab.advice.assessment import at_traffic
    from lambdalab.advice.diagnosis import Diagnosis
    from lambdalab.advice.explanation import Explanation
    from lambdalab.advice.findings import gravest_first, settings
    from lambdalab.advice.findings.template_words import with_fix_worded

    acceptances = Acceptances(template.accepted if template else {}, accepted)
    version, declared = Version([], {}, acceptances, template), template.functions if template else {}
    version.file_text = file.text if file else ""
    scenario = file and file.scenario(template, [name for name in declared if settings.cannot_run(declared[name])])
    if scenario:
        asked = at_traffic(scenario, traffic)
        diagnosis = Diagnosis(asked, seed, prices, template, traffic, not is_base, acceptances.of)
        _take(version, diagnosis)
        version.explanation = Explanation(diagnosis)
    elif template:
        found = settings.of_template(template, prices or Prices())
        version.findings = gravest_first(with_fix_worded(one, template) for one in found)
    for name, function in declared.items():
        read = function.settings()
        for key, value in function.supplied.items():
            if key in read and read[key].value != value:
                version.notes.append(
                    f"{name}: the scenario overrides {key} ({read[key].place}), so no run shows a change there."
                )
    version.functions = {name: _read(function) for name, function in declared.items()}
    if file and scenario and not template:
        version.functions = {name: _flat(function.settings()) for name, function in scenario.functions.items()}
        path = str(file.path) if file.path else None
        version.findings = [replace(one, file=path, line=file.line(_blamed(one))) for one in version.findings]
    return version


def _blamed(finding: Finding) -> str:
    """The name of the dependency whose limit is the finding's cause, or else of its function."""
    table, _, rest = (finding.cause or "").partition(".")
    return rest.partition(".")[0] if table == "dependencies" else finding.function


def _take(version: Version, diagnosis: "Diagnosis") -> None:
    version.diagnosis, version.findings, version.notes = diagnosis, diagnosis.findings, diagnosis.notes
    charges = diagnosis.result.charges(monthly=True, prices=diagnosis.prices)
    others = charges.keys() - diagnosis.result.scenario.functions.keys()
    version.tables_and_workflows_usd = sum(sum(charges[owner].values()) for owner in sorted(others))
    for function in diagnosis.data.functions:
        if function.run and not function.rests_on_guesses and not diagnosis.assessment.lacks:
            figures = {key: function.run.summary[key] for key in FIGURES}
            version.outcomes[function.name] = figures | {"month_usd": sum(charges[function.name].values())}


def _read(function: DeclaredFunction) -> dict[str, Any]:
    values = {key: setting.value for key, setting in function.settings().items()}
    snapstart = values["snapstart"]
    values = {key: value for key, value in values.items() if key not in _OF_THE_READER}
    values |= {} if snapstart is True else {"snapstart": snapstart or None}
    scheduled = any(trigger.traffic is not None for trigger in function.triggers[:1])
    return values | ({"traffic": function.traffic()} if scheduled else {})


def _flat(table: dict[str, Any]) -> dict[str, Any]:
    guesses = dict.fromkeys(table.pop("unknown", ()), Unknown("the scenario lists it as a guess"))
    trigger = {f"trigger.{key}": value for key, value in table.pop("trigger", {"kind": "sync"}).items()}
    return table | trigger | {"trigger.kind" if key == "trigger" else key: why for key, why in guesses.items()}
