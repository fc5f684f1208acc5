"""What a check found, as text, data or SARIF."""

from typing import Any, Literal

from pydantic_core import to_jsonable_python

from lambdalab.advice.checking.comparing import changes, is_worse, lowered_limits, no_longer_simulated, paired
from lambdalab.advice.checking.examining import Version
from lambdalab.advice.checking.sarif import sarif
from lambdalab.advice.checking.text import Part, parts, terminal
from lambdalab.support.display import as_html
from lambdalab.support.errors import InputError
from lambdalab.support.finding import LEVELS
from lambdalab.templates.values import Unknown


class Check:
    """What `check` found. Print it for the summary.

    Attributes
    ----------
    copes, needs, set
        As in `Report`. A template alone has no traffic, so `copes` is None, and `set` holds the fixes of its settings.
    findings : list of Finding
        The gravest first, each with its file and line. Like findings are printed as one, but are apart here.
    new, fixed : list of Finding
        Those that the base lacks or has more mildly, and those that only the base has. With no base, all are new.
        One that is `accepted` is never new.
    functions : dict
        Each function's settings, under the scenario's names. One that is unknown is None, and is listed in `unknown`.
    not_simulated : list of dict
        What a simulation leaves out: `function`, `what`, `file` and `line`.
    files : list of Path
        The files of the template that were read.

    Examples
    --------
    >>> import lambdalab as ll
    >>> same = ll.check(ll.example("template.yaml"), base=ll.example("template.yaml"))
    >>> len(same.findings), same.new, same.fails()
    (2, [], False)
    """

    def __init__(self, version: Version, base: Version | None) -> None:
        self._version, self._base = version, base
        of_the_change = [*no_longer_simulated(version, base), *lowered_limits(version, base)] if base else []
        found = sorted([*version.findings, *of_the_change], key=lambda finding: LEVELS.index(finding.level))
        before, gone = paired(version, base) if base else ({}, [])
        self.findings = [version.acceptances.marked(finding) for finding in found]
        self.new = [
            finding
            for finding in self.findings
            if not finding.accepted
            and not (base and id(finding) in before and not is_worse(finding, before[id(finding)], version, base))
        ]
        if diagnosis := version.diagnosis:
            self.copes, self.needs, self.set = diagnosis.copes, diagnosis.needs, diagnosis.plan
        else:
            self.copes, self.needs = None, [f"{name}.traffic" for name in version.functions]
            self.set = {path: new for one in self.findings[::-1] if not one.accepted for path, new in one.set.items()}
        self._notes = [*version.notes, *version.acceptances.unused(self.findings)]
        self._new_ids = set(map(id, self.new))
        unjudged = set(version.functions) - set(version.outcomes)  # by a run, so its findings may yet hold
        self.fixed = [finding for finding in gone if "setting" in finding.figures or finding.function not in unjudged]
        self.functions = {name: _function(version, name) for name in version.functions}
        self.not_simulated = _not_simulated(version)
        self.files = [file for one in (version, base) if one and one.template for file in one.template.files]

    def fails(self, on: Literal["problem", "warning"] = "problem") -> bool:
        """Whether a new finding is at this level or graver."""
        if on not in LEVELS[:2]:
            raise InputError(f"on: must be problem or warning, not {on!r}")
        return any(LEVELS.index(finding.level) <= LEVELS.index(on) for finding in self.new)

    def to_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON. What is unknown is None."""
        diagnosis = self._version.diagnosis
        found = {
            "copes": self.copes,
            "needs": self.needs,
            "set": self.set,
            "findings": [vars(finding) | {"new": id(finding) in self._new_ids} for finding in self.findings],
            "functions": self.functions,
            "not_simulated": self.not_simulated,
            **_run(self._version),
            "notes": [*(diagnosis.data.assumptions if diagnosis else ()), *self._notes],
        }
        if self._base:
            found["base"] = {"changes": self._changes(), "fixed": self.fixed, **_run(self._base)}
        return to_jsonable_python(found, inf_nan_mode="null")

    def to_sarif(self) -> dict[str, Any]:
        """The findings in SARIF 2.1.0, ready for JSON."""
        return sarif(self.findings, self.new if self._base else None, self._version.acceptances)

    def _changes(self) -> list[dict[str, Any]]:
        return list(changes(self._version, self._base)) if self._base else []

    def _parts(self, verbose: bool) -> list[Part]:
        return list(
            parts(
                self._version,
                self._base,
                findings=self.findings,
                new=self.new,
                fixed=self.fixed,
                changes=self._changes(),
                not_simulated=self.not_simulated,
                notes=self._notes,
                verbose=verbose,
            )
        )

    def text(self, verbose: bool = False) -> str:
        """What `lambdalab check` prints. `verbose` adds minor findings, each function's figures and the assumptions."""
        return terminal(self._parts(verbose))

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return as_html(line for part in self._parts(True) for line in (part if isinstance(part, list) else [part]))


def _run(version: Version) -> dict[str, Any]:
    return {
        "simulated": version.outcomes,
        "month_usd": version.month_usd,
        "headroom": version.diagnosis and version.diagnosis.headroom_for_json(),
    }


def _function(version: Version, name: str) -> dict[str, Any]:
    table: dict[str, Any] = {}
    reasons = {}
    for path, value in version.functions[name].items():
        if isinstance(value, Unknown):
            reasons[path.removesuffix(".kind")], value = value.reason, None
        key, _, inner = path.partition(".")
        if inner and isinstance(table.setdefault(key, {}), dict):
            table[key][inner] = value
        else:
            table[key] = value
    table |= {"unknown": list(reasons), "why_unknown": reasons}
    if declared := version.template and version.template.functions[name]:
        table["inferred"] = [{link.verb: link.to, "evidence": link.evidence} for link in declared.links]
        table |= declared.resource.place._asdict()
    return table


def _not_simulated(version: Version) -> list[dict[str, Any]]:
    if not version.template:
        return []
    rows = [
        {"function": one.function, "what": one.what, **one.place._asdict()} for one in version.template.not_simulated
    ]
    for name, function in version.template.functions.items():
        if function.lacking:
            what = "; ".join(f"{key} ({reason})" for key, reason in function.lacking.items())
            rows.append(
                {
                    "function": name,
                    "what": f"The whole function, as it lacks {what}",
                    **function.resource.place._asdict(),
                }
            )
    return rows
