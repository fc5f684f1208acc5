"""How much more traffic a scenario takes, and what gives way first."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

from lambdalab.advice.assessment import Assessment, at_traffic
from lambdalab.advice.judge import Judge
from lambdalab.advice.load_search import MOST, PRECISION, BreakingPoint, LoadSearch
from lambdalab.advice.objective import Objective, Reason, p99_limits
from lambdalab.advice.parameters import Parameter, lifted
from lambdalab.advice.replication import run
from lambdalab.advice.sample import Metric
from lambdalab.advice.unknowns import Need, could_overturn
from lambdalab.advice.workload import outside_requests
from lambdalab.model.lint import warn_of_setup
from lambdalab.model.scenario import Scenario
from lambdalab.simulation.picture import picture
from lambdalab.simulation.result import Result
from lambdalab.support import checks
from lambdalab.support.display import as_html, as_text
from lambdalab.support.errors import InputError
from lambdalab.support.finding import NOISE_SHARE
from lambdalab.support.formats import listed, number, percent
from lambdalab.support.progress import counting_runs


@dataclass(frozen=True, repr=False)
class Headroom:
    """How far a scenario's traffic can be multiplied, and what gives way there.

    Attributes
    ----------
    multiple
        The most that it copes with, in multiples of the traffic asked about. Below 1, it fails there; 0, at any load.
    bottleneck
        The dotted path of the setting that gives way first. None if nothing gave way, or no setting explains it.
    reason
        "failures", "backlog", "double_writes" or "p99". None if nothing gave way, and `multiple` is then only the most
        that was tried.
    symptom, limit
        What happens beyond `multiple`, and the bottleneck, in words.
    together_with
        Settings that would give way at the same load if the bottleneck were lifted.
    copes
        Whether it copes with the traffic asked about. None if that turns on something unknown.
    needs
        The dotted paths of the unknowns that could overturn `copes`, or make `multiple` much smaller.
    traffic
        The traffic asked about, in multiples of the scenario's own.
    next
        The first six fields again, once those settings are lifted.
    baseline_failed_share
        The share of requests that fail whatever the load. They are not counted.
    result
        A run at `multiple`.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=1, reserved=10, traffic=ll.Steady(rate_per_s=2))
    >>> found = ll.headroom(ll.Scenario(functions={"api": api}))
    >>> found.copes, round(found.multiple), found.bottleneck, found.reason
    (True, 5, 'api.reserved', 'failures')
    """

    multiple: float
    bottleneck: str | None
    reason: Reason | None
    symptom: str
    limit: str
    together_with: tuple[str, ...]
    copes: bool | None
    needs: tuple[str, ...]
    traffic: float
    next: BreakingPoint | None
    baseline_failed_share: float
    notes: tuple[str, ...]
    _simulate: Callable[[], Result] = field(compare=False)

    @cached_property
    def result(self) -> Result:
        return self._simulate()

    def to_dict(self) -> dict[str, Any]:
        """What `lambdalab headroom --json` prints."""

        def plain(values: Mapping[str, Any]) -> dict[str, Any]:
            return {key: list(one) if isinstance(one, tuple) else one for key, one in values.items()}

        public = {one.name: getattr(self, one.name) for one in fields(self) if one.compare}
        return plain(public | {"next": self.next and plain(self.next._asdict())})

    @property
    def most_traffic(self) -> str:
        """The multiple in a sentence. Empty if it turns on something unknown."""
        if self.needs:
            return ""
        if not self.reason:
            return f"It takes at least {self._times(self.multiple)}."
        if not self.multiple:
            return "It fails however light the traffic is."
        return f"The most that it takes is {self._times(self.multiple)}."

    @property
    def headline(self) -> str:
        """The multiple and the bottleneck, in words."""
        times = self._times(self.multiple)
        if not self.reason:
            words = f"It takes at least {times}. Nothing gave way, and no more was tried."
        elif not self.multiple:
            words = f"It has no headroom: however light the traffic, {self.symptom}. {_cause(self, 'The cause is')}"
        else:
            asked = "today's traffic" if self.traffic == 1 else self._times(1)
            most = f"It fails at {asked}. The most that it takes is {times}"
            opening = f"It takes up to {times}" if self.multiple >= 1 else most
            words = f"{opening}. Beyond that, {self.symptom}. {_cause(self, 'The bottleneck is')}"
        if self.needs and self.copes is False:
            return f"{words} The true limit may be lower, because these are unknown: {', '.join(self.needs)}."
        if self.needs:
            return f"The headroom is unknown: it depends on {', '.join(self.needs)}."
        return words

    @property
    def beyond(self) -> str:
        """What `headline` adds to `most_traffic`."""
        if self.needs:
            return self.headline
        if not self.reason:
            return ""
        if not self.multiple:
            return f"However light the traffic, {self.symptom}. {_cause(self, 'The cause is')}"
        return f"With more traffic than it takes, {self.symptom}. {_cause(self, 'The bottleneck is')}"

    def _times(self, multiple: float) -> str:
        return f"{number(multiple * self.traffic)} times today's traffic"

    def _parts(self) -> Iterator[str]:
        # Said last, these failures would let the first lines read as an all-clear.
        uncounted = _uncounted(self.baseline_failed_share, self.multiple)
        first = uncounted if self.baseline_failed_share >= NOISE_SHARE else ""
        yield f"{first} {self.headline}".strip()
        without = "Without any of those limits" if self.together_with else "Without that limit"
        if (then := None if self.needs else self.next) and then.reason:
            cause = _cause(then, "Next to give way is")
            yield f"{without} it takes {self._times(then.multiple)}, and then {then.symptom}. {cause}"
        elif then:
            yield f"{without}, nothing gives way up to {self._times(then.multiple)}."
        yield from (note for note in self.notes if note != first)

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts()) + picture(self.result, self.bottleneck)


def _cause(point: Headroom | BreakingPoint, opening: str) -> str:
    if not point.bottleneck:
        return "No setting explains it."
    others = listed([f"`{path}`" for path in point.together_with])
    also = f" At the same traffic, {others} would give way too." if others else ""
    return f"{opening} {point.limit} (`{point.bottleneck}`).{also}"


def headroom(
    scenario: Scenario,
    p99_s: float | None = None,
    failed_share: float = NOISE_SHARE,
    end_to_end: bool = False,
    seed: int = 0,
    traffic: float = 1,
) -> Headroom:
    """The most that traffic can be multiplied by before requests fail, a backlog grows without end or a p99 is missed.

    The bottleneck is proved: with that setting lifted, the scenario takes more.

    Parameters
    ----------
    scenario
        Today's traffic and settings.
    p99_s
        The longest that 99% of the requests from outside may take. For an API, that is what its caller waits.
    failed_share
        The share of them that load may fail, at any point of their flow. Failures that come at any load are left out.
    end_to_end
        Hold an API's p99 to the end of all that a request causes, as a queue's always is.
    seed
        One seed gives one answer.
    traffic
        Ask about this many times the scenario's traffic.

    Examples
    --------
    >>> import lambdalab as ll
    >>> queue = ll.SQS(batch_size=1, maximum_concurrency=10)
    >>> worker = ll.Function(duration_s=2, trigger=queue, traffic=ll.Poisson(rate_per_s=1))
    >>> found = ll.headroom(ll.Scenario(functions={"worker": worker}))
    >>> round(found.multiple), found.bottleneck, found.reason
    (5, 'worker.trigger.maximum_concurrency', 'backlog')
    """
    scenario = at_traffic(scenario, traffic).ordinary()
    warn_of_setup(scenario)
    checks.require(lambda value: 0 <= value < 1, "from 0 to below 1 (write 1% as 0.01)", failed_share=failed_share)
    if p99_s is not None:
        checks.positive(p99_s=p99_s)
    targets = () if p99_s is None else p99_limits(scenario, p99_s, end_to_end)
    assessment = Assessment(scenario, seed, Objective(failed_share, targets))
    if assessment.lacks:
        need = assessment.lacks[0]
        raise InputError(f"{need.path}: is unknown, so there is nothing to multiply. {need.supply}")
    with counting_runs("Searching"):
        return with_next(headroom_of(assessment, traffic), assessment.judge)


def headroom_of(assessment: Assessment, traffic: float) -> Headroom:
    """The headroom of a scenario that is already at `traffic` times the user's own, without its `next`."""
    judge, experiment = assessment.judge, assessment.judge.experiment
    if not outside_requests(experiment.workload({}).own.scenario):
        raise InputError("traffic: there is none to multiply; give a function some within horizon_s")
    search = LoadSearch(judge, {})
    if assessment.violations:  # the bottleneck is then one of the causes that the report gives
        multiple, fails_at = search.below(1)
        point, blamed = search.breaking_point(multiple, fails_at, [one.parameter for one in assessment.causes], 1)
    else:
        multiple, fails_at = search.above(1, MOST, PRECISION)
        multiple, fails_at = search.confirmed(multiple, fails_at)
        multiple = max(multiple, 1)
        point, blamed = search.breaking_point(multiple, fails_at)

    needs = list(assessment.needs)
    if point.multiple:
        needs += could_overturn(judge, {}, point.multiple / PRECISION, copes=True)
    shown = point.multiple or 1
    confirming = judge.for_confirming() if point.multiple else judge  # which has already run that load
    fails_at_all = confirming.experiment.run({}, shown).share_of_flows("lost")
    background = confirming.background({}, shown).share_of_flows("lost") if fails_at_all else 0.0
    return Headroom(
        *point,
        copes=assessment.copes,
        needs=tuple(dict.fromkeys(need.path for need in needs)),
        traffic=float(traffic),
        next=None,
        baseline_failed_share=background,
        notes=tuple(_notes(confirming, point, blamed, background, needs)),
        _simulate=partial(run, experiment.workload({}, shown).own, experiment.seed),
    )


def with_next(found: Headroom, judge: Judge) -> Headroom:
    """The same, with what gives way once its bottleneck is lifted."""
    blamed = [one for one in judge.parameters if one.path in (found.bottleneck, *found.together_with)]
    if not blamed:
        return found
    search = LoadSearch(replace(judge.briefly(), least_runs=1), lifted(blamed))
    return replace(found, next=search.following(found.multiple))


def _notes(
    judge: Judge, point: BreakingPoint, blamed: list[Parameter], background: float, needs: list[Need]
) -> Iterator[str]:
    yield from dict.fromkeys(f"{need.path}: {need.supply}" for need in needs)
    if changes := [".".join(path.split(".")[:2]) for one in blamed[:1] for path in one.unlimited if ".set." in path]:
        yield f"`{point.bottleneck}` is set during the run, by {', '.join(changes)}: raise it there."
    if point.reason == "p99" and (point.bottleneck or "").endswith(".init_s"):
        yield "Light traffic meets more cold starts, so heavier traffic may have a better p99."
    for name in judge.experiment.scenario.dependencies if point.multiple else ():
        refused = judge.experiment.run({}, point.multiple).estimate(Metric("dependencies", name, "refused", "calls"))
        if refused.mean > NOISE_SHARE:
            yield (
                f"Even at that traffic, {name} refuses {percent(refused.mean)} of its calls. Retries hide that, but "
                "requests wait for them. Give a p99 target to count the wait."
            )
    if background:
        yield _uncounted(background, point.multiple)


def _uncounted(share: float, multiple: float) -> str:
    return f"{percent(share)} of requests fail whatever the load{', and are not counted' if multiple else ''}."
