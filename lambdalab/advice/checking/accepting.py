"""The findings that a team has chosen to live with, each for a stated reason."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path

from lambdalab.io.opening import whole_text
from lambdalab.support.errors import InputError
from lambdalab.support.finding import Finding
from lambdalab.templates.resources import Acceptance
from lambdalab.templates.values import Place

EVERY = "*"
MAX_FILE_MB = 64
ByRuleAndName = dict[tuple[str, str], Acceptance]


def read_acceptances(path: str | PathLike[str]) -> ByRuleAndName:
    """A TOML file with a table for each rule, which holds a reason for each function or workflow."""
    try:
        rules = tomllib.loads(whole_text(Path(path), MAX_FILE_MB, "check that it is the right file"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: is not valid TOML: {error}") from None
    accepted = {}
    for rule, reasons in rules.items():
        if not isinstance(reasons, dict):
            raise InputError(f'{path}: {rule!r:.60} must be a table, with lines such as FUNCTION = "REASON"')
        for name, reason in reasons.items():
            if not isinstance(reason, str) or not reason.strip():
                raise InputError(f"{path}: {rule!r:.60} is accepted for {name!r:.60} with no reason; give one as text")
            accepted[rule, name] = Acceptance(rule, reason.strip(), Place(fspath(path), 1))
    return accepted


@dataclass(frozen=True)
class Acceptances:
    """Those that stand `in_template`, beside their resources, and those `in_file`."""

    in_template: ByRuleAndName
    in_file: ByRuleAndName

    def of(self, finding: Finding) -> Acceptance | None:
        """What accepts a finding, if anything does."""
        return next(iter(self._matching(finding)), None)

    def marked(self, finding: Finding) -> Finding:
        """The finding, with the reason for which it is accepted."""
        return replace(finding, accepted=acceptance.reason) if (acceptance := self.of(finding)) else finding

    def unused(self, findings: Iterable[Finding]) -> list[str]:
        """A sentence for each acceptance that meets no finding, as it is misspelt or no longer needed."""
        used = {id(one) for finding in findings for one in self._matching(finding)}
        used_places = {(one.rule, one.place) for one in self.in_template.values() if id(one) in used}
        idle = {(one.rule, one.place): None for one in self.in_template.values()}
        subjects = [f"{place}: {rule}" for rule, place in idle if (rule, place) not in used_places]
        subjects += [
            f"{one.place.file}: {rule} for {name}" for (rule, name), one in self.in_file.items() if id(one) not in used
        ]
        return [f"{subject} is accepted, but there is no such finding." for subject in subjects]

    def _matching(self, finding: Finding) -> list[Acceptance]:
        keys = [(finding.kind, name) for name in (finding.function, finding.figures.get("workflow"), EVERY) if name]
        return [accepted[key] for accepted in (self.in_template, self.in_file) for key in keys if key in accepted]
