"""The owner of a stack, who fits its collected folder and looks up whatever an answer asks for."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomli_w

import lambdalab as ll
from benchmarks.decisions.answers import Answer
from benchmarks.decisions.user import Reply
from lambdalab.model.base import plain
from lambdalab.model.distributions import mean_of


class Owner:
    """They know the truth, but state at first only that the hours outside the export are like those in it."""

    def __init__(self, truth: ll.Scenario, collected: Path) -> None:
        self._truth, self._collected = truth, collected
        self._per_record_s: dict[str, float] = {}
        self._edits: dict[tuple[str, str], Any] = {}  # to the fitted file, by function and key
        self.file = collected.with_name("app.toml")
        self._fit()

    def ask(self, answer: Answer, question: Callable[[Path], Reply], reply: Reply | None = None) -> Reply:
        """Put the question until it is answered, or needs only what the owner cannot supply. `answer` records which.

        `reply` is the first reply, if another answer has already given it.
        """
        reply = reply or question(self.file)
        while reply.needs:
            if not (supplied := [key for path in reply.needs if (key := self._look_up(path))]):
                answer.declined, answer.said = True, list(reply.needs)
                break
            answer.supplied += supplied
            self._fit()
            reply = question(self.file)
        return reply

    def _look_up(self, path: str) -> str | None:
        """Returns the key, if it tells the product something new."""
        name, _, key = path.partition(".")
        if not (function := self._truth.functions.get(name)):
            return None
        if key == "per_record_s" and name not in self._per_record_s:
            self._per_record_s[name] = mean_of(function.per_record_s) + sum(
                mean_of((self._truth.dependencies[step.uses] if step.uses else step).latency_s)
                for step in function.steps
            )
        elif key in ("init_s", "error_rate", "trigger.fifo_groups") and (name, key) not in self._edits:
            self._edits[name, key] = plain(getattr(function.trigger if "." in key else function, key.split(".")[-1]))
        else:
            return None
        return key

    def _fit(self) -> None:
        fitted = ll.explain_fit(self._collected, rest_of_day="same", per_record_s=self._per_record_s or None)
        fitted.save(self.file, force=True)
        if self._edits:
            settings = tomllib.loads(self.file.read_text())
            for (name, path), value in self._edits.items():
                function, (*outer, key) = settings["functions"][name], path.split(".")
                (function.setdefault(*outer, {}) if outer else function)[key] = value
                function["unknown"] = [other for other in function.get("unknown", ()) if other != path]
            self.file.write_text(tomli_w.dumps(settings))
