"""A fitted scenario with its evidence, as a table and as a commented scenario file."""

import re
import shlex
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from lambdalab.fitting.backtest import Backtest, backtest, backtest_text
from lambdalab.fitting.estimates import Estimate, Estimates
from lambdalab.fitting.incidents import Replay
from lambdalab.fitting.with_template import FROM_TEMPLATE
from lambdalab.io.output import check_output, write_output
from lambdalab.model.replay import Counts, Times
from lambdalab.model.scenario import Scenario
from lambdalab.scenario_file.importing import pointer, remarks, to_fill_in
from lambdalab.scenario_file.load_save import FORMAT, ScenarioFile
from lambdalab.scenario_file.toml_text import WIDTH, as_table, assignment, comment, heading, inline, quoted
from lambdalab.support.display import TextTable, as_html, wrapped
from lambdalab.support.formats import counted, printable
from lambdalab.templates.description import Template

_MAX_SHOWN = 160  # characters of a value
_USUALLY_ZERO = ("first_call_s", "warm_at_start")
_LEAST_SHOWN = 15  # characters of evidence
_RECORDING_HEADING = "# Traffic recorded by lambdalab fit"
RECORDING_MARK = re.compile(_RECORDING_HEADING.encode())
_HEADING = "Written by lambdalab fit. A fitted value comes from the logs; an assumed one does not, so check it."


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """What `explain_fit` gives: the `scenario`, and `notes` on what could not be fitted or was left out.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=0.1, init_s=2, traffic=ll.Steady(rate_per_s=1))
    >>> found = ll.explain_fit(ll.simulate(ll.Scenario(functions={"api": api}), record=True).invocations())
    >>> found.values().loc["api.init_s"].tolist()
    ['2', 'fitted', '3 inits']
    >>> found.backtest().loc[("api", "cold_starts"), ["logged", "replayed"]].tolist()
    [3.0, 3.0]
    """

    scenario: Scenario
    notes: list[str]
    _tables: dict[tuple[str, ...], Estimates]
    _backtests: dict[str, Backtest]
    _as_logged: Scenario  # which a template may since have changed
    _template: tuple[ScenarioFile, Template] | None = None
    _inputs: Sequence[str | PathLike[str]] = ()
    _left_out: Sequence[str] = ()  # the notes on functions that could not be fitted
    _replay: Replay | None = None

    def replaying(self, replay: Replay) -> "Fit":
        """This fit of the calm hours, with its incidents as changes."""
        scenario = self.scenario.replace({"changes": replay.changes(self.scenario)})
        return replace(self, scenario=scenario, notes=[*replay.notes(self.scenario), *self.notes], _replay=replay)

    def values(self) -> pd.DataFrame:
        """A row for each setting, by its path in `Scenario.replace`: `value`, `source` and `evidence`.

        The source is "fitted", "assumed" or "template".
        """
        rows = {
            ".".join((*path[-1:], key)): ("not set" if value is None else inline(value), source, evidence)
            for path, estimates in self._tables.items()
            for key, (value, source, evidence) in estimates.values.items()
        }
        return pd.DataFrame.from_dict(rows, "index", columns=["value", "source", "evidence"]).rename_axis("setting")

    def backtest(self, replications: int | None = None, seed: int = 0) -> pd.DataFrame:
        """Simulated against logged, with a row for each function and quantity.

        `replayed` uses the logged arrival times and `fitted` the fitted traffic; each `_error` is a share of `logged`.
        Both draw their own durations, cold starts and failures. The rows named ``incident_...`` come from a run of
        the whole scenario with its changes. The others leave the incidents out.

        If `replayed` is far from `logged`, the model of the handler or of the platform is wrong. If only `fitted` is
        far from it, the traffic has a pattern that the fit lacks.

        Parameters
        ----------
        replications
            The runs to average. By default up to 40, and fewer for a large log.
        seed
            The seed of the first run.
        """
        table = backtest(self._as_logged, self._backtests, replications, seed)
        if not self._replay or not self.scenario.changes or self.scenario.missing():
            return table
        return pd.concat([table, self._replay.backtest(self.scenario, range(seed, seed + (replications or 2)))])

    def summary(self, path: str | PathLike[str]) -> str:
        """What `lambdalab fit` prints, once the scenario is saved at `path`."""
        functions = counted(len(self.scenario.functions), "function")
        check = shlex.join(["lambdalab", "check", str(path)])
        blocks = [
            wrapped(f"Wrote {path}, a scenario of {functions}. To see whether it copes, run `{check}`.", ""),
            [backtest_text(self.backtest())],
            ["Notes:", *(line for note in self.notes for line in wrapped(f"- {note}"))] if self.notes else [],
        ]
        return "\n\n".join("\n".join(lines) for lines in blocks if lines)

    def toml(self, folder: str | PathLike[str] = ".") -> str:
        """The scenario file, with any recorded traffic at its end. A template's path starts from `folder`."""
        return self._text(Path(folder), {})

    def save(self, path: str | PathLike[str], *, force: bool = False) -> None:
        """Write the scenario file, with each recording of traffic in a CSV file beside it.

        It never replaces an input, and needs `force` to replace a scenario.
        """
        path, recordings = Path(path), {}
        files: dict[Path, str] = {}
        for table, estimates in self._tables.items():
            for key, (value, source, _) in estimates.values.items():
                if isinstance(value, Counts | Times) and source != FROM_TEMPLATE:
                    name = re.sub(r"[^\w.-]", "_", ".".join([path.stem, *table[1:], *key.split(".")[1:-1]]))[:150]
                    name += f"-{len(files)}.csv" if path.with_name(f"{name}.csv") in files else ".csv"
                    files[path.with_name(name)] = _csv_of(value)
                    recordings[table, key] = {"kind": "trace", "file": name} | _scale_of(value)
        check_output(path, self._inputs, force)
        for file in files:
            check_output(file, self._inputs, force, RECORDING_MARK)
        for file, text in files.items():
            write_output(file, text)
        write_output(path, self._text(path.parent, recordings))

    def _text(self, folder: Path, recordings: Mapping[tuple[tuple[str, ...], str], Any]) -> str:
        """`recordings` take the place of the values at some keys of some tables."""
        openings: dict[tuple[str, ...], list[str]] = {}
        if self._template:
            file, template = self._template
            openings = {("functions", name): lines for name, lines in remarks(template, file.settings).items()}
            openings[()] = list(pointer(template, file.parameters, folder))
        lines = comment(_HEADING) + [line for note in self.notes for line in comment(note, "# - ", "#   ")]
        lines += ["", f"format = {FORMAT}"]
        last = []  # recorded traffic can run to many lines, which must not hide the settings
        for path in dict.fromkeys([*self._tables, *openings]):
            own = list(openings.get(path, ()))
            for key, estimate in self._tables.get(path, Estimates()).values.items():
                estimate = estimate._replace(value=recordings.get((path, key), estimate.value))
                is_default = key in _USUALLY_ZERO and estimate.value == 0
                if estimate.value is None or estimate.source == FROM_TEMPLATE or is_default:
                    continue
                if isinstance(estimate.value, Counts | Times):
                    last += ["", heading(*path, *key.split("."))]
                    for name, item in as_table(estimate.value).items():
                        last += assignment(name, item, estimate.source)
                else:
                    own += _setting(key, estimate)
            is_needed = own or path[:1] in [("functions",), ("workflows",)]
            lines += ["", heading(*path), *own] if path and is_needed else own
        for change in self.scenario.changes:
            lines += ["", "[[changes]]  # fitted", "incident = true"]
            times_s = {"at_s": change.at_s, "until_s": change.until_s}
            lines += [f"{key} = {time_s:.0f}" for key, time_s in times_s.items() if time_s is not None]
            for key, value in change.set.items():
                lines.append(f"set.{quoted(key)} = {inline(value)}")
        unread = self.scenario.unread
        return "\n".join([*lines, "", *to_fill_in(unread), *last]) + "\n"

    def __repr__(self) -> str:
        return self.toml()

    def _repr_html_(self) -> str:
        rows = [["setting", "value", "source", "evidence"]]
        for setting, value, *rest in self.values().itertuples():
            rows.append([setting, textwrap.shorten(value, _MAX_SHOWN, placeholder=" …"), *map(printable, rest)])
        return as_html([TextTable(rows, left=range(4)), *map(printable, self.notes)])


def _setting(key: str, setting: Estimate) -> list[str]:
    """The lines that set a key, with as much of its evidence as fits beside it."""
    value, source, evidence = setting
    key = ".".join(map(quoted, key.split(".")))
    line = f"{key} = {inline(value)}  # {source}"
    if len(line) > WIDTH:
        return assignment(key, value, source)
    room = WIDTH - len(line) - 2
    return [f"{line}: {textwrap.shorten(printable(evidence), room, placeholder=' …')}" if room > _LEAST_SHOWN else line]


def _csv_of(recording: Counts | Times) -> str:
    if isinstance(recording, Times):
        return "\n".join([_RECORDING_HEADING, "arrival_s", *(f"{at_s:.3f}" for at_s in recording.at_s), ""])
    period = f"{recording.period_s:.0f}_s" if recording.period_s % 1 == 0 else f"{1000 * recording.period_s:.0f}_ms"
    return "\n".join([_RECORDING_HEADING, f"requests_per_{period}", *map(str, recording.counts), ""])


def _scale_of(recording: Counts | Times) -> dict[str, float]:
    return {} if recording.scale == 1 else {"scale": recording.scale}
