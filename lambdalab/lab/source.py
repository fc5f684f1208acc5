"""What the reader gives the lab: a scenario's text, and the files that it names."""

from base64 import b64decode
from contextlib import chdir, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from lambdalab.model.lint import lint
from lambdalab.model.scenario import Scenario
from lambdalab.scenario_file.load_save import ScenarioFile, files_in, is_scenario_file, parse_scenario_file, toml_of
from lambdalab.scenario_file.toml_text import heading
from lambdalab.support.errors import InputError
from lambdalab.templates.description import Template

Files = tuple[tuple[str, str], ...]  # each one's name, and its bytes in Base64

MAX_CHARACTERS = 1_000_000
_NO_FILES = "the lab reads no file but a template"


class ScenarioSource(NamedTuple):
    toml: str
    files: Files = ()


class Loaded(NamedTuple):
    file: ScenarioFile
    template: Template | None
    scenario: Scenario
    warnings: list[str]


def parse(toml: str) -> ScenarioFile:
    if len(toml) > MAX_CHARACTERS:
        raise InputError(f"the lab takes up to {MAX_CHARACTERS:,} characters; run this with `lambdalab simulate`")
    file = parse_scenario_file(toml.removeprefix("\ufeff"))
    if any(files_in(file.settings.get("workflows"))):
        raise InputError(f"workflows: one names a file, and {_NO_FILES}; write its definition here, as a table")
    if any(files_in(file.settings)):
        raise InputError(f'traffic: is a trace, and {_NO_FILES}; list it here, with kind = "counts" or "times"')
    return file


@lru_cache(maxsize=1)
def load(source: ScenarioSource) -> Loaded:
    """The scenario as `lambdalab check` would load it, and the warnings about it."""
    file, template, refused = parse(source.toml), None, []
    if file.template_path:
        from lambdalab.advice.findings.settings import cannot_run

        template = template_of(file, source.files)
        refused = [name for name, function in template.functions.items() if cannot_run(function)]
    scenario = file.scenario(template, refused)
    return Loaded(file, template, scenario, [str(issue) for issue in lint(scenario)])


def template_of(file: ScenarioFile, files: Files) -> Template:
    """The files lie in one folder while they are read. In a browser, that folder is only in the tab's memory."""
    from lambdalab.templates.reading import read_template

    paths = file.template_path if isinstance(file.template_path, list) else [Path(file.template_path or "")]
    given = {Path(name) for name, _ in files} | ({Path()} if files else set())
    for path in (path for path in paths if path not in given):
        raise InputError(f"template: the lab has no file named {path}; open it here, and name it without its folder")
    with TemporaryDirectory() as folder, chdir(folder):
        for name, content in files:
            Path(Path(name).name).write_bytes(b64decode(content))
        return read_template(paths, file.parameters)


def opened(files: Files, toml: str) -> str:
    """The scenario for files that were just opened. A new version of a template keeps the `toml` that it had."""
    from lambdalab.scenario_file.importing import pointer
    from lambdalab.templates.terraform import is_terraform

    contents = {name: b64decode(content) for name, content in files}
    for name in filter(is_scenario_file, contents):
        try:
            return contents[name].decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{name}: is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    with suppress(InputError):
        if load(ScenarioSource(toml, files)).template:
            return toml
    if any(is_terraform(Path(name)) for name in contents):
        paths = [Path()]  # the files of one folder are one module
    else:  # the others may be what the templates refer to
        paths = [Path(name) for name in contents if b"Resources" in contents[name]] or [*map(Path, contents)]
    template = template_of(ScenarioFile(None, {}, paths), files)
    lines = ["# The template's own settings are read from it. This adds to them.", *pointer(template, {}, Path())]
    return "\n\n".join(["\n".join(lines), *(heading("functions", name) for name in template.functions)]) + "\n"


def shareable(source: ScenarioSource) -> str:
    """A scenario's text for a link. Of a template it has only the settings that a simulation reads."""
    _, template, scenario, _ = load(source)
    if not template:
        return source.toml
    unread = tuple(limit.replace({"file": None, "line": None}) for limit in scenario.unread)
    return toml_of(scenario.replace({"unread": unread}))
