"""The trial's user, who starts from exports and looks up whatever an answer asks for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd

import lambdalab as ll
from benchmarks.decisions.answers import Answer
from benchmarks.decisions.exports import Export
from lambdalab.model.distributions import mean_of

FIT_OPTIONS = ("timeout_s", "architecture", "provisioned", "reserved", "trigger", "cpu_share", "per_record_s")
REPORT_OPTIONS = ("timeout_s", "architecture", "provisioned", "rest_of_day")
SAME_ALL_DAY = (ll.Poisson, ll.Steady, ll.Clumps)
BATCH_TIMES = ("duration_s", "per_record_s")  # a log shows only their sum, so they are looked up together

Reply = TypeVar("Reply", ll.Recommendation, ll.StackRecommendation, ll.Report, ll.Headroom)


@dataclass
class User:
    """The owner of the function `f`. They know its true settings, but state only some until they are asked."""

    truth: ll.Scenario
    export: Export
    with_metrics: bool
    options: dict[str, Any] = field(default_factory=dict)
    edits: dict[str, Any] = field(default_factory=dict)  # to the fitted scenario, for keys that have no option

    def tables(self) -> list[pd.DataFrame]:
        files = [self.export.log, self.export.metrics] if self.with_metrics else [self.export.log]
        return [ll.read_logs(file) for file in files]

    def visible_calls(self) -> pd.DataFrame:
        """The invocations that the user's files show."""
        calls = self.export.calls
        return calls[calls["logged"] | self.with_metrics]

    def window_s(self) -> tuple[float, float]:
        """The part of the day that those cover."""
        starts_s = self.visible_calls()["start_s"]
        return starts_s.min(), starts_s.max()

    def report(self) -> ll.Report:
        return ll.diagnose(*self.tables(), **{key: self.options[key] for key in REPORT_OPTIONS if key in self.options})

    def scenario(self) -> ll.Scenario:
        """The fitted scenario, by way of its file."""
        file = self.export.log.with_suffix(".toml")
        file.write_text(ll.explain_fit(*self.tables(), **self.options).toml())
        return ll.load_scenario(file).replace(self.edits)

    def ask(self, answer: Answer, question: Callable[[ll.Scenario], Reply]) -> Reply:
        """Put the question until it is answered, or needs only what the user cannot supply. `answer` records which."""
        while (reply := question(self.scenario())).needs:
            supplied = self._supply(reply.needs)
            if not supplied:
                answer.declined, answer.said = True, list(reply.needs)
                break
            answer.supplied += supplied
        return reply

    def _supply(self, needs: Iterable[str]) -> list[str]:
        """Look up each key. Returns those that told the product something new."""
        return [key for key in (path.removeprefix("f.") for path in needs) if self._look_up(key)]

    def _rest_of_day(self) -> str | None:
        """What the hours outside the user's files are like, if one word says it."""
        if isinstance(self.truth.functions["f"].traffic, SAME_ALL_DAY):
            return "same"
        return "idle" if self.export.calls["start_s"].between(*self.window_s()).mean() > 0.99 else None

    def _look_up(self, key: str) -> bool:
        function = self.truth.functions["f"]
        name = key.split(".")[0]  # whoever looks up one setting of a trigger sees them all
        if key == "traffic" and "rest_of_day" not in self.options and (rest_of_day := self._rest_of_day()):
            self.options["rest_of_day"] = rest_of_day
        elif name in ("traffic", "error_rate") and not self.with_metrics:
            self.with_metrics = True
        elif name in FIT_OPTIONS and name not in self.options and getattr(function, name) is not None:
            self.options[name] = mean_of(function.per_record_s) if name == "per_record_s" else getattr(function, name)
        elif name != "traffic" and f"f.{name}" not in self.edits:
            for one in BATCH_TIMES if name in BATCH_TIMES else (name,):
                self.edits[f"f.{one}"] = getattr(function, one)
        else:
            return False
        return True
