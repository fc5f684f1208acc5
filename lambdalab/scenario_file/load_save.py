"""The scenario file: TOML with the same names as in Python."""

import os
import re
import tomllib
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lambdalab.io.opening import whole_text
from lambdalab.io.output import check_output, write_output
from lambdalab.model.base import FieldError, Model
from lambdalab.model.scenario import Scenario
from lambdalab.scenario_file.toml_text import assignment, heading
from lambdalab.support.errors import InputError, SetupWarning
from lambdalab.support.formats import listed, some_of
from lambdalab.templates.description import Template

FORMAT = 1
MAX_FILE_MB = 64


@dataclass(frozen=True)
class ScenarioFile:
    """A scenario file as it is written, before its template is read and its values are checked."""

    path: Path | None
    settings: dict[str, Any]
    template_path: Path | list[Path] | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    text: str = ""

    @property
    def tables(self) -> dict[str, dict[str, Any]]:
        return self.settings.get("functions", {})

    def template(self) -> Template | None:
        if self.template_path is None:
            return None
        from lambdalab.templates.reading import read_template  # loads the parsers

        return read_template(self.template_path, self.parameters)

    def scenario(self, template: Template | None, refused: Collection[str] = ()) -> Scenario:
        """With the template's settings, but for the functions in `refused`."""
        if template:  # this loads the parsers
            from lambdalab.scenario_file.with_template import completed, place_of
        try:
            return Scenario(**completed(template, self.settings, refused) if template else self.settings)
        except InputError as error:
            place = place_of(template, self.tables, error.path) if template and isinstance(error, FieldError) else None
            raise InputError(": ".join(map(str, filter(None, (place or self.path, error))))) from None

    def line(self, name: str) -> int | None:
        """Where the table of a function, workflow or dependency starts."""
        found = re.search(rf"(?:functions|workflows|dependencies)\.[\"']?{re.escape(name)}[\"']?\s*[].=]", self.text)
        return self.text.count("\n", 0, found.start()) + 1 if found else 1 if self.path else None


def load_scenario(path: str | os.PathLike[str]) -> Scenario:
    """Read a scenario file, and the template that it may name.

    Examples
    --------
    >>> import tempfile, lambdalab as ll
    >>> scenario = ll.Scenario(functions={"api": ll.Function(duration_s=0.1, traffic=ll.Poisson(rate_per_s=40))})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ll.save_scenario(scenario, Path(folder, "api.toml"))
    ...     ll.load_scenario(Path(folder, "api.toml")) == scenario
    True
    """
    file = read_scenario_file(path)
    template = file.template()
    scenario = file.scenario(template)
    if template and (lacking := [name for name, function in template.functions.items() if function.lacking]):
        keys = dict.fromkeys(key for name in lacking for key in template.functions[name].lacking)
        message = f"{some_of(lacking, 5)}: add {listed(list(keys))} to {path}. The simulation guesses what is missing"
        no_traffic = ", and takes missing traffic to be 0" if any(key.endswith("traffic") for key in keys) else ""
        warnings.warn(message + no_traffic, SetupWarning, 2)
    return scenario


def is_scenario_file(path: str | os.PathLike[str]) -> bool:
    """Whether a path is that of a scenario, by its name."""
    return Path(path).suffix.lower() == ".toml" and Path(path).name != "samconfig.toml"


def read_scenario_file(path: str | os.PathLike[str]) -> ScenarioFile:
    path = Path(path)
    try:
        return parse_scenario_file(whole_text(path, MAX_FILE_MB, "put long lists of arrivals in a trace file"), path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_scenario_file(text: str, path: Path | None = None) -> ScenarioFile:
    """A scenario file from its text. No file that it names is opened."""
    folder = path.parent if path else Path()
    try:
        settings = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{'' if path else 'the scenario '}is not valid TOML: {error}") from None
    version = settings.pop("format", FORMAT)
    if version != FORMAT:
        remedy = "upgrade it" if isinstance(version, int) else "write a whole number, with no quotes"
        raise InputError(f"format: this lambdalab reads format {FORMAT}, not {version!r}; {remedy}")
    template, parameters = settings.pop("template", None), settings.pop("parameters", {})
    names = template if isinstance(template, list) and template else [] if template is None else [template]
    if not all(isinstance(name, str) for name in names) or not isinstance(parameters, dict):
        raise InputError("template must be a path in quotes, or a list of them, and parameters a table")
    if parameters and template is None:
        raise InputError("parameters: are a template's; name it, as in template = 'template.yaml'")
    tables = settings.get("functions", {})
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise InputError("functions: must be a table for each function, as in [functions.api]")
    settings = _with_file_paths(settings, lambda file: folder / os.path.expanduser(file))
    paths = [Path(os.path.normpath(folder / os.path.expanduser(name))) for name in names]
    return ScenarioFile(path, settings, paths if len(paths) > 1 else next(iter(paths), None), parameters, text)


def save_scenario(scenario: Scenario, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write a scenario file that `load_scenario` reads back.

    It replaces a file that is laid out as it writes them. Any other, such as one with comments, needs `force`.

    Examples
    --------
    >>> import tempfile, lambdalab as ll
    >>> scenario = ll.Scenario(functions={"api": ll.Function(duration_s=0.1, traffic=ll.Poisson(rate_per_s=40))})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ll.save_scenario(scenario, Path(folder, "api.toml"))
    ...     Path(folder, "api.toml").read_text().splitlines()[0]
    'format = 1'
    """
    check_output(path, files_in(scenario), force or _is_as_saved(Path(path)))
    write_output(Path(path), toml_of(scenario, Path(path).parent))


def _is_as_saved(path: Path) -> bool:
    """Whether `save_scenario` would have written exactly this file."""
    try:
        text = path.read_text(encoding="utf-8") if path.is_file() else ""
        return text == _laid_out(tomllib.loads(text))
    except (OSError, ValueError, KeyError, AttributeError):  # it is no scenario at all
        return False


def toml_of(scenario: Scenario, folder: Path = Path()) -> str:
    """The text of a scenario's file, to be kept in `folder`."""
    settings = _with_file_paths(scenario.settings(), lambda file: Path(os.path.relpath(file, folder)).as_posix())
    return _laid_out(settings)


def _laid_out(settings: dict[str, Any]) -> str:
    tables: dict[tuple[str, ...], Any] = {
        (name,): settings.pop(name) for name in ("account", "platform") if name in settings
    }
    tables |= {("dependencies", name): one for name, one in settings.pop("dependencies", {}).items()}
    tables |= {("functions", name): function for name, function in settings.pop("functions").items()}
    tables |= {("workflows", name): one for name, one in settings.pop("workflows", {}).items()}
    lines, changes = [], settings.pop("changes", [])
    for place, table in ({(): {"format": FORMAT, **settings}} | tables).items():
        lines += ["", heading(*place)] if place else []
        lines += [line for key, value in table.items() for line in assignment(key, value)]
    for change in changes:
        lines += ["", "[[changes]]", *(line for key, value in change.items() for line in assignment(key, value))]
    return "\n".join(lines) + "\n"


def input_files(*sources: Any) -> Iterator[str | os.PathLike[str]]:
    """What no output may replace: each of these paths, and the template and traces of each that is a scenario."""
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            yield from files_in(source)
            continue
        yield source
        if is_scenario_file(source) and os.path.isfile(source):
            file = read_scenario_file(source)
            yield from files_in(file.settings)
            if template := file.template():
                yield from template.files


def files_in(value: Any) -> Iterator[Path]:
    """The trace files and workflow definitions that a scenario, or settings for one, refer to."""
    if isinstance(value, Model | dict):
        table = value if isinstance(value, dict) else dict(iter(value))  # `dict` would call a stream's `keys`
        if key := _file_key(table):
            yield Path(table[key])
        value = list(table.values())
    if isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, int | float):
                yield from files_in(item)


def _file_key(table: dict[str, Any]) -> str | None:
    """The key under which a trace or a workflow names a file."""
    key = "file" if table.get("kind") == "trace" else "definition"
    return key if isinstance(table.get(key), str | Path) else None


def _with_file_paths(value: Any, changed: Callable[[str | Path], str | Path]) -> Any:
    """In a file, the path of a trace or a definition starts from that file's folder."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_with_file_paths(item, changed) for item in value]
    if not isinstance(value, dict):
        return value
    file_key = _file_key(value)
    return {key: changed(item) if key == file_key else _with_file_paths(item, changed) for key, item in value.items()}
