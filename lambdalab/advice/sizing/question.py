"""What `recommend` is asked about one function: what it may change, what must hold, and what a month costs."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from lambdalab.advice.experiment import Changes
from lambdalab.advice.judge import Judge
from lambdalab.advice.objective import FAR_RATIO, MOST_FAR_SHARE, Limit, p99_limit
from lambdalab.advice.parameters import Parameter, lifted
from lambdalab.advice.parameters.parameter import PLENTY
from lambdalab.advice.remedies import SIZE_STEP_MB, Remedy, concurrency_needed, ladder, visibility_for, with_provisioned
from lambdalab.advice.sample import Metric, Sample
from lambdalab.advice.search import first_holding
from lambdalab.advice.workload import is_part_of_day, mean_life_s
from lambdalab.aws import limits
from lambdalab.aws.prices import Prices
from lambdalab.model.application import connected
from lambdalab.model.function import function_of
from lambdalab.model.traffic import DAY_S
from lambdalab.model.triggers import SQS, Async, Batched, Stream, Sync
from lambdalab.simulation.cost import ITEMS, Usage, charges
from lambdalab.support.errors import InputError
from lambdalab.support.finding import NOISE_SHARE, P99_SHARE

FULL_SHARE = 0.9  # of a new memory size, at most, is in use
LIFE_SPARE = 1.3  # an environment may serve so many times as much as the busiest that was simulated

_OWN_KEYS = ("reserved", "provisioned", "qualifier")
_TRIGGER_KEYS = ("maximum_concurrency", "parallelization_factor")


class Size(NamedTuple):
    """What a function pays for."""

    memory_mb: int
    provisioned: int

    def __str__(self) -> str:
        return f"{self.memory_mb:,} MB with {f'{self.provisioned:,}' if self.provisioned else 'none'} provisioned"


class Question:
    """One function of a scenario, and its targets.

    Attributes
    ----------
    holds_p99
        Whether the target is today's p99. The judge then comes with the limits that hold it.
    keeps_scaling
        Whether provisioned concurrency follows a schedule or a target, and goes on doing so.
    earlier
        What has been decided for other functions.
    base
        The changes that every answer includes: those, and what AWS needs before it accepts the function's triggers.
    """

    def __init__(
        self, judge: Judge, name: str, p99_s: float, throttle_share: float, prices: Prices, earlier: Changes
    ) -> None:
        self.name, self.p99_s, self.throttle_share, self.prices = name, p99_s, throttle_share, prices
        self.holds_p99 = any(one.beyond == "today" for one in judge.objective.targets)
        self.experiment, self._plain_judge = judge.experiment, judge
        self.scenario = self.experiment.scenario
        self.function = self.scenario.functions[name]
        self.sources = {one: self.scenario.sources()[one] for one in self.scenario.sources_of(name)}
        self.today = Size(self.function.memory_mb, self.function.most_provisioned())
        self.application = connected(self.scenario.nodes, name)
        self.keeps_scaling = not isinstance(self.function.provisioned, int)
        self.earlier, self.base = dict(earlier), {**earlier, **self.mended_triggers}

    def without_scaling(self) -> "Question":
        """The same question, with a constant amount of provisioned concurrency in place of its scaling."""
        other = Question(self._plain_judge, self.name, self.p99_s, self.throttle_share, self.prices, self.earlier)
        other.keeps_scaling = False
        return other

    @property
    def mended_triggers(self) -> dict[str, float]:
        """A visibility timeout for each of its queues that AWS would refuse as a trigger."""
        return {
            self.scenario.path_of(name, "trigger.visibility_timeout_s"): visibility_for(
                source.timeout_s, source.trigger.batch_window_s
            )
            for name, source in self.sources.items()
            if isinstance(source.trigger, SQS)
            and source.trigger.visibility_timeout_s < source.timeout_s
            and {"timeout_s", "trigger.visibility_timeout_s"}.isdisjoint(source.unknown)
        }

    def own_part(self, changes: Changes) -> dict[str, Any]:
        """Those of some changes that were not decided earlier."""
        return {path: value for path, value in changes.items() if (path, value) not in self.earlier.items()}

    def is_unknown(self, key: str) -> bool:
        return any(key in source.unknown for source in self.sources.values())

    # What may be changed

    @property
    def cpu_share(self) -> float | None:
        return None if self.is_unknown("cpu_share") else self.function.cpu_share

    @property
    def is_rate_capped(self) -> bool:
        """Whether its concurrency also limits its requests a second. Asynchronous events are exempt."""
        return not all(isinstance(one.trigger, Async) for one in self.sources.values())

    @cached_property
    def why_not_slower(self) -> tuple[str, str] | None:
        """What makes any slower setting unsafe, as a `binding` and a sentence. None if nothing does."""
        # With a target, a record's unknown time is tried at its worst, and asked for if it matters.
        keys = ("timeout_s", "duration_s.median", "duration_s.p99", *["per_record_s"] * self.holds_p99)
        if unknown := next(filter(self.is_unknown, keys), None):
            return "unknown", f"Less memory would be slower, which is not safe while {unknown} is unknown."
        has_cap = self.function.reserved is not None or any(
            isinstance(one.trigger, Stream) or getattr(one.trigger, key, None)
            for one in self.sources.values()
            for key in ("maximum_concurrency", "fifo_groups")
        )
        if has_cap and is_part_of_day(self.scenario, self.name):
            return "unknown", "Less memory would be slower, and the hours that are unknown may fill its concurrency."
        if not self.function.steps and self.share(self.uncapped, "timeouts"):  # a log shows too little of that tail
            return "timeouts", "Some calls time out today, and with less memory more would."
        return None

    @cached_property
    def memory_needed_mb(self) -> float | None:
        """The most memory that an environment uses in its life. None if that is unknown."""
        function = self.function
        used_mb = None if self.is_unknown("memory_used_mb") else function.memory_used_mb
        if not function.memory_leak_mb:
            return used_mb
        beyond_a_run = max(mean_life_s(self.scenario.platform) / DAY_S, 1)  # a run watches for a day at most
        return (used_mb or 0) + function.memory_leak_mb * LIFE_SPARE * beyond_a_run * self._most_calls_in_a_life()

    def _most_calls_in_a_life(self) -> int:
        """How many invocations the busiest environment serves: the fewest that must fit in memory for none to fail."""
        name, counts = self.name, ladder(0, PLENTY)

        def errors(calls: int) -> float:
            leak = {f"{name}.memory_used_mb": None, f"{name}.memory_leak_mb": self.today.memory_mb / calls}
            sample = self.experiment.run({**self.base, **self.unlimited, **leak}, runs=len(self.uncapped.replications))
            return sample.mean("functions", name, "errors")

        return counts[first_holding(counts, lambda calls: errors(calls) == errors(PLENTY), len(counts) // 2) or 0]

    @cached_property
    def sizes_mb(self) -> list[int]:
        """The memory sizes to choose from, rising. Empty if none of those that may be chosen holds what it uses."""
        function, today_mb, needed_mb = self.function, self.today.memory_mb, self.memory_needed_mb
        useful_mb = min(function.threads * limits.MB_PER_VCPU, limits.MAX_MEMORY_MB) if self.cpu_share else 0
        others = {*range(limits.MIN_MEMORY_MB, limits.MAX_MEMORY_MB + 1, SIZE_STEP_MB), useful_mb or today_mb}
        if self.cpu_share is None:
            others = set()
        elif function.memory_used_mb is None or needed_mb is None or (self.cpu_share and self.why_not_slower):
            others = {size for size in others if size > today_mb}
        sizes = {size for size in others if (needed_mb or 0) <= FULL_SHARE * size}
        sizes |= {today_mb} if (needed_mb or 0) <= today_mb else set()
        top_mb = min((size for size in sizes if size >= useful_mb), default=0)  # beyond it, memory buys no speed
        return sorted(size for size in sizes if size <= top_mb)

    @cached_property
    def likely_size_index(self) -> int:
        """Where in `sizes_mb` a search should start: the first size that would do if the p99 were all the handler's."""
        allowed = self.function.slowdown() * self.p99_s / self.uncapped.latency_s("functions", self.name)
        slowdowns = (self.function.model_copy(update={"memory_mb": one}).slowdown() for one in self.sizes_mb)
        return next((index for index, slowdown in enumerate(slowdowns) if slowdown <= allowed), 0)

    @cached_property
    def may_provision(self) -> bool:
        """Whether provisioned concurrency may change. It is left alone if only part of a day is known."""
        function = self.function
        if self.keeps_scaling or is_part_of_day(self.scenario, self.name):
            return False
        if function.snapstart and (not function.init_s or self.is_unknown("init_s")):
            return False  # what giving up the snapshot would cost is not known
        try:
            self.experiment.variant({**self.unlimited, **with_provisioned(self.scenario, self.name, 1)})
        except InputError:
            return False
        return True

    def provisioned_counts(self, limits_: Changes) -> list[int]:
        """The amounts to choose from under these limits, rising. The last leaves no cold start, if they allow that."""
        if not self.may_provision:
            return [self.today.provisioned]
        scenario = self.experiment.variant({**self.base, **limits_, f"{self.name}.provisioned": 0})
        reserved = scenario.functions[self.name].reserved
        room = scenario.unreserved() - limits.UNRESERVED_FLOOR if reserved is None else reserved
        slowest = self.function.model_copy(update={"memory_mb": self.sizes_mb[0]}).slowdown() / self.function.slowdown()
        plenty = 2 * max(slowest, 1) * concurrency_needed(self.uncapped, self.name) + 10
        return [0, *ladder(0, min(plenty, room), 1.03)]

    def changes(self, size: Size) -> dict[str, Any]:
        """The changes that give the function this size."""
        changes = {f"{self.name}.memory_mb": size.memory_mb} if size.memory_mb != self.today.memory_mb else {}
        if not self.keeps_scaling and size.provisioned != self.function.provisioned:
            changes |= with_provisioned(self.scenario, self.name, size.provisioned)
            changes.pop(f"{self.name}.reserved", None)  # which the limits see to
        return changes

    @cached_property
    def own_limits_lifted(self) -> dict[str, Any]:
        """The function's reservation and its triggers' caps, out of the way."""
        own = lifted(one for one in self._plain_judge.parameters if one.role == "capacity")
        return {path: value for path, value in own.items() if self._may_set(path) and path != "account.concurrency"}

    @cached_property
    def unlimited(self) -> dict[str, Any]:
        """The same, and the account's limit too."""
        account = next(one for one in self._plain_judge.parameters if one.path == "account.concurrency")
        return self.own_limits_lifted | dict(account.unlimited)

    def _may_set(self, path: str) -> bool:
        path = path.partition(".set.")[2] or path
        own = [f"{self.name}.{key}" for key in _OWN_KEYS]
        own += [self.scenario.path_of(source, f"trigger.{key}") for source in self.sources for key in _TRIGGER_KEYS]
        return path in own or path == "account.concurrency"

    @cached_property
    def parameters(self) -> list[Parameter]:
        """Every limit of capacity, with only those remedies that are this function's to take."""

        def restricted(parameter: Parameter) -> Parameter:
            def remedies(uncapped: Sample) -> Iterator[Remedy]:
                if parameter.path == "account.concurrency" and self.function.reserved is None:
                    yield self._reserving(uncapped)
                for remedy in parameter.remedies(uncapped):
                    yield remedy._replace(options=[one for one in remedy.options if all(map(self._may_set, one))])

            return replace(parameter, remedies=remedies)

        return [restricted(one) for one in self._plain_judge.parameters if one.role == "capacity"]

    def _reserving(self, uncapped: Sample) -> Remedy:
        """A reservation keeps the function's neighbours out."""
        room = self.scenario.unreserved() - limits.UNRESERVED_FLOOR
        most = min(room, 1.5 * concurrency_needed(uncapped, self.name))
        counts = ladder(uncapped.mean("functions", self.name, "mean_concurrency"), most)
        return Remedy([{f"{self.name}.reserved": count} for count in counts], overshoots=True)

    # What must hold

    @cached_property
    def uncapped(self) -> Sample:
        """Today's size, with none of the function's limits in the way."""
        return self.experiment.run({**self.base, **self.unlimited}, runs=self.experiment.run_counts()[:2][-1])

    def share(self, sample: Sample, column: str, per: str = "invocations") -> float:
        return sample.estimate(Metric("functions", self.name, column, per)).mean

    @cached_property
    def beyond_help(self) -> frozenset[str]:
        """The other parts of the scenario that would fail even if this function took no time at all."""
        if self.holds_p99 or len(self.scenario.nodes) == len(self.sources):
            return frozenset()
        own = (one for one in self._plain_judge.parameters if one.path.startswith(f"{self.name}."))
        failing = self._plain_judge.violations(
            self.earlier | lifted(one for one in own if one.role in ("capacity", "work"))
        )
        subjects = {one.subject for one in failing if function_of(one.subject) != self.name}
        return frozenset(subjects | {function_of(one) for one in subjects})

    def judge(self, with_margin: bool) -> Judge:
        """The judge of an answer. It holds the rest of the scenario to coping, and to being no worse than today."""
        return self._plain_judge.holding_to(
            failed_share=max(NOISE_SHARE, self.throttle_share),
            targets=(*self._own_targets(with_margin), *self._plain_judge.objective.targets),
            baseline=self.base,
            exempt=self.beyond_help,
            unprotected=self.beyond_help - self.application,
        )

    def _own_targets(self, with_margin: bool) -> list[Limit]:
        throttled = Metric("functions", self.name, "throttles", "tries")
        throttles = Limit("throttles", throttled, self.throttle_share, "{share} of {name}'s tries are throttled")
        if self.holds_p99:
            return [throttles._replace(wording=f"a further {throttles.wording}", beyond="baseline")]
        largest = self.changes(Size(max(self.sizes_mb, default=self.today.memory_mb), self.today.provisioned))
        at_best = self.share(self.experiment.run({**self.base, **self.unlimited, **largest}), "timeouts")
        is_api = all(isinstance(one.trigger, Sync) for one in self.sources.values())
        slower_share = P99_SHARE - (min(at_best, P99_SHARE) if is_api else 0)  # a call that timed out was slower still
        timed_out = Metric("functions", self.name, "timeouts", "invocations")
        targets = [
            p99_limit("functions", self.name, self.p99_s, slower_share),
            throttles,
            Limit("timeouts", timed_out, max(NOISE_SHARE, 1.5 * at_best), "{share} of {name}'s invocations time out"),
        ]
        if with_margin:
            far = p99_limit("functions", self.name, FAR_RATIO * self.p99_s, MOST_FAR_SHARE)
            targets.append(far._replace(wording="{name}'s p99 has too little margin for an error in the scenario"))
        return targets

    @property
    def is_batched(self) -> bool:
        return any(isinstance(one.trigger, Batched) for one in self.sources.values())

    # What a month costs

    def items_usd(self, month: dict[str, Usage]) -> dict[str, float]:
        """The lines of the bill, for the function and all that is wired to it: a caller is billed while it waits."""
        lines = charges(month, self.prices)
        owners = [owner for owner in lines if owner.removeprefix("dependencies.") in self.application]
        return {item: math.fsum(lines[owner][item] for owner in owners) for item in ITEMS}

    def month_usd(self, sample: Sample) -> float:
        return sum(self.items_usd(sample.month()).values())
