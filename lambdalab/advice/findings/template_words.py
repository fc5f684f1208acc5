"""A finding at its line of the template, with its fix as the template would spell it."""

import re
from dataclasses import replace
from typing import Any

from lambdalab.scenario_file.toml_text import inline
from lambdalab.support.finding import Finding
from lambdalab.templates.description import DeclaredFunction, DeclaredTrigger, Template
from lambdalab.templates.wording import Edit, in_the_sender, spelt

# The setting that a finding of a run is about, if it has no fix that names one.
_ABOUT = {
    "throttles": "reserved",
    "timeouts": "timeout_s",
    "near_timeout": "timeout_s",
    "overlong_batches": "timeout_s",
    "callers_gave_up": "timeout_s",
    "spillover": "provisioned",
    "idle_provisioned": "provisioned",
    "dead_letters": "trigger.max_receive_count",
}


def located(finding: Finding, function: DeclaredFunction, trigger: DeclaredTrigger | None = None) -> Finding:
    """With the place of its setting, and the template's name for any key in `backticks`."""
    if finding.file:
        return finding
    settings = function.settings(trigger)
    fixed = [path.removeprefix(f"{finding.function}.") for path in finding.set]
    keys = [finding.figures.get("setting"), _ABOUT.get(finding.kind), *fixed]
    if finding.chapter == "queues-and-streams":
        keys.append("trigger.kind")
    setting = next((settings[key] for key in keys if key in settings and settings[key].stated), None)
    setting = settings.get(finding.figures.get("setting", "")) or setting
    place, owner = (setting.place, setting.owner) if setting else (function.resource.place, function.name)

    def named(text: str) -> str:
        names = {key: one.name for key, one in settings.items() if one.is_writable}
        return re.sub(r"`([\w.]+)`", lambda key: names.get(key[1], key[0]), text)

    return replace(
        finding,
        title=named(finding.title),
        evidence=named(finding.evidence),
        fix=named(finding.fix) if "setting" in finding.figures else finding.fix,
        figures=finding.figures | {"resource": owner},
        file=place.file,
        line=place.line,
    )


def with_fix_worded(finding: Finding, template: Template | None) -> Finding:
    """The finding at its line, with its `set` put first in its fix, as the user would type it."""
    if template and finding.function in template.functions:
        function = template.functions[finding.function]
        finding = located(finding, function)
        if function.inferred_senders and "setting" not in finding.figures:
            inferred = f"Its traffic is inferred: one for each request of {', '.join(function.inferred_senders)}."
            finding = replace(finding, evidence=f"{finding.evidence} {inferred}")
    if template and finding.cause and (blamed := template.setting(finding.cause)):  # which may be a table's or an API's
        finding = replace(finding, file=blamed.place.file, line=blamed.place.line)
    return with_edits(finding, [edit_in_words(template, *change) for change in finding.set.items()])


def with_edits(finding: Finding, edits: list[Edit]) -> Finding:
    """With a sentence for each verb before its fix."""
    verbs = dict.fromkeys(edit.verb for edit in edits)
    sentences = [f"{verb} {', '.join(edit.text for edit in edits if edit.verb == verb)}." for verb in verbs]
    return replace(finding, fix=" ".join([*sentences, finding.fix]).strip())


def in_template(template: Template | None, path: str, value: Any) -> Edit | None:
    """A change as the template would spell it. None if the template does not hold that setting."""
    return spelt(template, path, value) if template else None


def edit_in_words(template: Template | None, path: str, value: Any) -> Edit:
    """A change to the template or to the sender's code, or else as the scenario file would spell it."""
    in_toml = Edit("Remove", f"`{path}`") if value is None else Edit("Set", f"`{path} = {inline(value)}`")
    return in_template(template, path, value) or in_the_sender(path, value) or in_toml
