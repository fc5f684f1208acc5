"""A plan as a diff of its templates. An edit is kept only if the edited text reads back as the plan."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lambdalab.model.base import plain
from lambdalab.model.function import Function
from lambdalab.patching.editing import NotPlaced, edited
from lambdalab.patching.layout import layout_of
from lambdalab.patching.properties import properties_for
from lambdalab.patching.result import Patch, Unplaced, unified_diff
from lambdalab.scenario_file.load_save import input_files, is_scenario_file, read_scenario_file
from lambdalab.scenario_file.with_template import completed
from lambdalab.support.errors import InputError
from lambdalab.templates.description import Template
from lambdalab.templates.reading import Location, read_template
from lambdalab.templates.resources import LATEST, Property
from lambdalab.templates.size_limits import DRAFTS
from lambdalab.templates.values import MappingStart, as_number, text_of
from lambdalab.templates.wording import in_the_sender, key_of, property_value, spelt

_BOM = "\ufeff"
_BUILD_FOLDERS = {"cdk.out", ".aws-sam", ".serverless", ".terraform"}
# The CDK ends a logical id with a hash of its path. People end one with a date.
_CDK_ID = re.compile(r"[a-z]\w*(?!20\d\d[01]\d[0-3]\d)[0-9A-F]{8}$")
_OF_A_STATE = ("MaxConcurrency", "TimeoutSeconds", "Retry")

Texts = dict[Path, str]  # by resolved path, with no byte order mark


def patch(
    source: Location | Sequence[Location], plan: Mapping[str, Any], *, parameters: Mapping[str, Any] | None = None
) -> Patch:
    """A plan as a diff of the SAM, CloudFormation or Terraform source. No file is changed.

    Parameters
    ----------
    source
        A template, a list of them, or a scenario file that names its template.
    plan
        Values by dotted path: the `set` of what `check` or `recommend` returns, or your own.
    parameters
        As in `check`.

    Examples
    --------
    >>> import lambdalab as ll
    >>> template = ll.example("template.yaml")
    >>> made = ll.patch(template, ll.check(template).set | {"account.concurrency": 2_000})
    >>> [line[1:].strip() for line in made.diff.splitlines() if line.startswith("+ ")]
    ['ScalingConfig:', 'MaximumConcurrency: 5']
    >>> [one.path for one in made.unplaced]
    ['account.concurrency']
    """
    templates, given = templates_of(source)
    draft = _Draft(templates, given | dict(parameters or {}), plan)
    _check_values(draft.template, draft.plan)
    draft.place([path for path in draft.plan if not _holds(draft.template, path, draft.plan[path])])
    unplaced = []
    for path, value in plan.items():
        own = _one_spelling(draft.template, path)
        if own in draft.reasons and not _holds(draft.read_back, own, draft.plan[own]):
            edit = spelt(draft.template, own, value) or in_the_sender(own, value)
            change = str(edit or (f"Remove {path}" if value is None else f"Set {path} = {plain(value)!r}"))
            unplaced.append(Unplaced(path, value, change, draft.reasons[own], edit and edit.place))
    placed = {path: value for path, value in plan.items() if path not in {one.path for one in unplaced}}
    diff = ""
    for file, text in sorted(draft.texts.items()):
        old = draft.originals[file]
        diff += unified_diff(file.relative_to(draft.root).as_posix(), old, _BOM * old.startswith(_BOM) + text)
    sources = [source] if isinstance(source, str | os.PathLike) else source
    return Patch(diff, placed, unplaced, draft.root, [*input_files(*sources), *draft.template.files])


def templates_of(source: Location | Sequence[Location]) -> tuple[Any, dict[str, Any]]:
    """The templates that a patch would change, and the values that a scenario file gives to their parameters."""
    if not isinstance(source, str | os.PathLike | list | tuple):
        raise InputError(f"patch takes the path of a template or a scenario file, not {type(source).__name__}")
    if isinstance(source, list | tuple) or not is_scenario_file(source):
        return source, {}
    file = read_scenario_file(source)
    if file.template_path is None:
        raise InputError(f"{source}: names no template to patch; add one, as in template = 'template.yaml'")
    return file.template_path, file.parameters


class _Draft:
    """The edited `texts`, what they are read as, and the `reasons` for what is not in them."""

    def __init__(self, templates: Any, parameters: Mapping[str, Any], plan: Mapping[str, Any]) -> None:
        self._templates, self._parameters = templates, parameters
        self.template = self.read_back = self._read({})
        self.plan = {_one_spelling(self.template, path): plain(value) for path, value in plan.items()}
        self.root = _root_of(self.template)
        self.originals: Texts = {}
        self.texts: Texts = {}
        self.reasons: dict[str, str] = {}
        self._mappings: dict[Path, dict[tuple[int, int], tuple[str, ...]]] = {}
        bodies = {id(one.body): getattr(one.body, "place", None) for one in self.template.resources}
        self._copies = Counter((*place, place.column) for place in bodies.values() if isinstance(place, MappingStart))

    def place(self, paths: list[str]) -> None:
        """Make these changes together. Reading is the slow part, so they are split only if they do not read back."""
        texts, written = self.texts, []
        for path in paths:
            try:
                texts = self._with_change(texts, path)
                written.append(path)
            except NotPlaced as error:
                self.reasons[path] = str(error)
        try:
            if written:
                self.read_back, self.texts = self._verified(texts, written), texts
        except NotPlaced as error:
            if len(written) == 1:
                self.reasons[written[0]] = str(error)
            else:
                self.place(written[: len(written) // 2])
                self.place(written[len(written) // 2 :])

    def _with_change(self, texts: Texts, path: str) -> Texts:
        for setting, value in properties_for(self.template, path, self.plan):
            file, within = self._mapping_of(setting)
            text = texts.get(file) or self.originals[file].removeprefix(_BOM)
            texts = texts | {file: edited(text, file.suffix == ".tf", within, setting.name.split("."), value)}
            if not setting.known:
                raise NotPlaced(f"today's value is unknown, as {setting.value.reason}")
        return texts

    def _mapping_of(self, setting: Property) -> tuple[Path, tuple[str, ...]]:
        """The file that holds a setting, and the keys that lead to the properties of its resource."""
        opening = setting.within
        file = Path((opening or setting.place).file).resolve()
        if setting.syntax == "cdk":
            raise NotPlaced("the CDK writes the template, so set it on the construct")
        if _BUILD_FOLDERS & set(file.parts):
            raise NotPlaced(f"{file.name} is written by a build, so set it in the source")
        if file.name.endswith(".tf.json"):
            raise NotPlaced("Terraform's JSON syntax is not patched")
        if opening is None:
            raise NotPlaced("the source has no mapping for it: it is in a plan, a text or a generated resource")
        if self._copies[*opening, opening.column] > 1:
            raise NotPlaced("one declaration makes several resources, by a loop or a module or stack that is reused")
        if not file.is_relative_to(self.root):
            raise NotPlaced(f"its file is outside {self.root}")
        if file not in self._mappings:
            try:
                self.originals[file] = file.read_bytes().decode()
            except UnicodeDecodeError:
                raise NotPlaced(f"{file.name} is not UTF-8 text") from None
            entries = dict(layout_of(self.originals[file].removeprefix(_BOM), file.suffix == ".tf").walk())
            if ("Metadata", "lambdalab", "Since") in entries:
                raise NotPlaced(f"{file.name} was collected from AWS, so give its source with --template")
            logical_ids = entries["Resources",].entries if ("Resources",) in entries else ()
            if file.suffix == ".json" and any(map(_CDK_ID.search, logical_ids)):
                raise NotPlaced(f"the CDK wrote {file.name}, so set it on the construct")
            self._mappings[file] = {entry.opening: keys for keys, entry in entries.items()}
        if not (keys := self._mappings[file].get((opening.line, opening.column))):
            raise NotPlaced("it is inside an expression")
        has_no_properties = keys[:-1] == ("Resources",)  # so the mapping is that of the resource itself
        return file, (*keys, "Properties") if has_no_properties else keys

    def _read(self, texts: Texts) -> Template:
        token = DRAFTS.set(texts)
        try:
            return read_template(self._templates, self._parameters)
        finally:
            DRAFTS.reset(token)

    def _verified(self, texts: Texts, paths: list[str]) -> Template:
        """The edited template, if it has these changes and no others but the plan's."""
        try:
            template = self._read(texts)
        except InputError:
            raise NotPlaced("the edited file could not be read back") from None
        if not all(_holds(template, path, self.plan[path]) for path in paths):
            raise NotPlaced("something else decides it, such as Globals, an override file or another trigger")
        for refusal in template.refusals:
            if refusal.why not in {one.why for one in self.template.refusals}:
                raise NotPlaced(f"AWS would refuse it: {refusal.why.removesuffix('.')}")
        before, after = _values(self.read_back), _values(template)
        for path in before | after:
            is_planned = path in self.plan and _holds(template, path, self.plan[path])
            follows = key_of(path) == "qualifier" and self.plan.get(path.replace(".qualifier", ".provisioned"))
            if before.get(path) != after.get(path) and not is_planned and not follows:
                raise NotPlaced(f"it is shared: the edit would also change {path}")
        return template


def _check_values(template: Template, plan: Mapping[str, Any]) -> None:
    """Refuses a plan that would give a function settings which AWS refuses."""
    changes = defaultdict[str, dict[str, Any]](dict)
    for path in filter(template.setting, plan):
        name, _, key = path.partition(".")
        if "authorizer" not in key:  # which a function has only once a scenario gives its duration
            changes[name][key] = plan[path]
    for name in changes.keys() & template.functions.keys():
        try:
            function = Function(**completed(template.only([name]), {})["functions"][name])
        except InputError:  # AWS refuses it already, and the plan may be the mend
            continue
        try:
            function.replace(changes[name])
        except InputError as error:
            raise InputError(f"plan: {name}.{error}") from None


def _one_spelling(template: Template, path: str) -> str:
    """A path as `Template.settings` has it."""
    name, _, key = path.removeprefix("functions.").removeprefix("workflows.").partition(".")
    if name in template.functions:
        first_source = next(iter(template.functions[name].sources()), "")
        return f"{name}.{key.removeprefix(f'sources.{first_source}.')}"
    return f"dependencies.{path}" if name in template.tables else f"{name}.{key}"


def _values(template: Template) -> dict[str, Any]:
    paths = [f"{name}.{key}" for name in template.workflows for key in ("type", "timeout_s")]
    for name, workflow in template.workflows.items():
        paths += [f"{name}.states.{state}.{key}" for state in workflow.states for key in _OF_A_STATE]
    settings = template.settings() | {path: template.setting(path) for path in paths}
    return {path: setting.value for path, setting in settings.items() if setting and setting.known}


def _holds(template: Template, path: str, value: Any) -> bool:
    """Whether the template has a planned value, as far as its units can spell it."""
    key, setting, name = key_of(path), template.setting(path), path.partition(".")[0]
    if not setting:  # an on-demand table has no units
        return value is None and key.startswith("table.") and path.split(".")[1] in template.tables
    if key in ("provisioned", "qualifier") and (value or key == "qualifier"):
        triggers = template.functions[name].triggers
        if not triggers or any(trigger.misses_provisioned for trigger in triggers if trigger.enabled):
            return False
        if value is None:  # the alias that has the provisioned concurrency
            return setting.known and setting.value != LATEST
    read, planned = (_as_text(property_value(key, _number(one), setting.name)) for one in (setting.value, value))
    return setting.known and read == planned


def _number(value: Any) -> Any:
    return number if isinstance(value, str) and isinstance(number := as_number(value), int | float) else value


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_text(one) for key, one in value.items()}
    return [_as_text(one) for one in value] if isinstance(value, list) else value if value is None else text_of(value)


def _root_of(template: Template) -> Path:
    """The template's repository. With none, the working folder if the files are under it, or else their own."""
    first = template.path.resolve()
    for folder in (first, *first.parents):
        if (folder / ".git").exists():
            return folder
    common = Path(os.path.commonpath([file.resolve().parent for file in template.files]))
    return Path.cwd() if common.is_relative_to(Path.cwd()) else common
