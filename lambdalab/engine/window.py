"""Records the invocations in a window of a run that is too long to record whole."""

from collections.abc import Callable

from lambdalab.aws import limits
from lambdalab.engine.build import build_run
from lambdalab.engine.rules.counters import InvocationRow
from lambdalab.engine.runtime.slabs import Rows, Slab, joined_rows
from lambdalab.engine.size import MemoryBudgets
from lambdalab.engine.tally import Columns
from lambdalab.model.scenario import Scenario


class WindowPassed(Exception):
    """Ends a run once every invocation that started in the window has ended."""


class WindowRecorder:
    """A run that, at each of its reports, hands over one function's new rows. Those in the window are kept."""

    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        name: str,
        window_s: tuple[float, float],
        most: int,
        check: Callable[[], None],
    ) -> None:
        self.check = check
        self.run = build_run(scenario, seed, scenario.horizon_s, False, self._report)
        self.function = self.run.functions[name]
        self.function.invocation_rows = Slab(InvocationRow, MemoryBudgets().rows)
        for source in scenario.sources_of(name):
            self.run.sources[source].traced_or_recorded = True
        (self.start_s, self.end_s), self.room = window_s, most
        self.longest_s = (
            max(one.timeout_s for one in scenario.versions(name)) + limits.INIT_CAP_S + limits.RESTORE_CAP_S
        )
        self.kept: list[Rows] = []

    def _sift(self) -> None:
        rows = self.function.invocation_rows.take_rows()
        self.function.invocation_rows = Slab(InvocationRow, MemoryBudgets().rows)
        self.kept.append(rows[(rows["end_s"] >= self.start_s) & (rows["start_s"] < self.end_s)])
        self.room -= len(self.kept[-1])

    def _report(self, now_s: float) -> None:
        self.check()
        self._sift()
        if self.room < 0 and now_s > self.start_s:
            self.end_s = min(self.end_s, now_s)
        if now_s > self.end_s + self.longest_s:
            raise WindowPassed

    def rows(self) -> Columns:
        """Field by field, in order of end."""
        self._sift()
        rows = joined_rows(self.kept)
        return {name: rows[name][rows["start_s"] < self.end_s] for name in InvocationRow.fields()}
