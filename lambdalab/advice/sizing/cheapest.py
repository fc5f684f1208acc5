"""The search for the cheapest settings that answer a question.

Concurrency limits cost nothing. So sizes are searched with the function's own limits out of the way, and a plan then
puts those back as low as will do.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lambdalab.advice.experiment import Changes
from lambdalab.advice.judge import Judge
from lambdalab.advice.objective import p99_limit
from lambdalab.advice.parameters import lifted
from lambdalab.advice.plan import Fix, Plan, plan_to_cope
from lambdalab.advice.remedies import RUNG, states_cost_of_a_record, with_account_limit, with_batch_size
from lambdalab.advice.search import cheapest, first_holding
from lambdalab.advice.sizing.question import Question, Size
from lambdalab.aws.limits import SQS_BATCH_SIZE
from lambdalab.model.distributions import Uniform, mean_of
from lambdalab.model.triggers import SQS, Batched, Sync
from lambdalab.support.errors import InputError
from lambdalab.support.finding import LEAST_SAVING_USD

KEEP_SHARE = 0.01  # today's size is kept unless another saves more than this share
CENT_USD = 0.01
TIE_SHARE, FASTER_SHARE = 0.02, 0.9  # a larger size wins if it costs so little more, and leaves this much of the p99
PROVISIONING_SAVING_SHARE = 0.03  # a smaller saving would be lost with a slight fall in traffic
WORTHWHILE_SHARE = 0.05  # what a change of trigger, or the lifting of a limit, must save
SIZE_RATIO = 1.2  # between the sizes at which provisioned concurrency is tried
# A queue's wait leaps as the load nears its capacity. With this much traffic, the p99 may be this many targets.
STRESS_LOAD, STRESS_LATENCY = 1.1, 1.5
BATCH_SIZES = (1, 10, 100, 1_000)  # sizes in between change the bill little
MOST_BATCH_GROWTH = 10  # times today's size: further than this, the cost of a record may not hold
RESTORE_S = Uniform(low=0.3, high=0.8)  # assumed: the range in a handful of published logs

Holds = Callable[[Changes], bool]


class Choice(NamedTuple):
    """An answer. `changes` are all of it: `variant`, the size and the limits that it needs."""

    size: Size
    variant: Changes
    searched_under: Changes  # the limits under which the size was found
    changes: dict[str, Any]
    month_usd: float
    judge: Judge
    has_margin: bool

    @property
    def fits_account(self) -> bool:
        return "account.concurrency" not in self.changes


def best_choice(question: Question) -> Choice | None:
    """Today's kind of start and size of batch, unless another meets targets that these miss, or is clearly cheaper."""
    best = choice_with(question, {})
    for variant in _batch_sizes(question):
        if best is None or _is_promising(question, best, variant):
            best = _better(best, choice_with(question, {**(best.variant if best else {}), **variant}))
    if question.function.offers_snapstart():
        best = _better(best, choice_with_snapstart(question, best))
    return _unless_no_cheaper(question, best) if question.holds_p99 else best


def _unless_no_cheaper(question: Question, best: Choice | None) -> Choice:
    """Today's settings hold today's p99, so they stay unless others cost less."""
    today_usd = question.month_usd(question.experiment.run(question.base))
    if best and best.fits_account and today_usd - best.month_usd >= max(KEEP_SHARE * today_usd, CENT_USD):
        return best
    return Choice(question.today, {}, {}, question.base, today_usd, question.judge(with_margin=True), True)


def _better(best: Choice | None, other: Choice | None) -> Choice | None:
    if best is None or other is None:
        return best or other
    if (best.fits_account, best.has_margin) != (other.fits_account, other.has_margin):
        return max(best, other, key=lambda one: (one.fits_account, one.has_margin))
    return other if _saves(best.month_usd, other.month_usd, WORTHWHILE_SHARE) else best


def _saves(before_usd: float, after_usd: float, share: float) -> bool:
    return before_usd - after_usd >= max(share * before_usd, LEAST_SAVING_USD)


def _batch_sizes(question: Question) -> Iterator[Changes]:
    """Larger batches run longer, and smaller ones get through less. So neither is tried unless slower is safe."""
    for name, source in question.sources.items():
        trigger = source.trigger
        if isinstance(trigger, Batched) and states_cost_of_a_record(source) and not question.why_not_slower:
            is_fifo = isinstance(trigger, SQS) and trigger.fifo_groups
            most = SQS_BATCH_SIZE if is_fifo else MOST_BATCH_GROWTH * trigger.batch_size
            sizes = [size for size in BATCH_SIZES if trigger.batch_size != size <= most]
            yield from (with_batch_size(question.scenario, name, size) for size in sizes)


def _is_promising(question: Question, best: Choice, variant: Changes) -> bool:
    """Whether a variant is cheaper at the best size so far, or lets the smallest size do."""
    smallest = question.changes(best.size._replace(memory_mb=question.sizes_mb[0]))
    try:
        month_usd = question.month_usd(question.experiment.run({**best.changes, **variant}))
    except InputError:  # AWS would refuse it
        return False
    if _saves(best.month_usd, month_usd, WORTHWHILE_SHARE) or not best.fits_account:
        return True
    limits = {**question.base, **best.variant, **variant, **best.searched_under}
    return best.size.memory_mb > question.sizes_mb[0] and best.judge.for_search().copes({**limits, **smallest})


def choice_with_snapstart(question: Question, best: Choice | None) -> Choice | None:
    """The search again under SnapStart, if a restore would be quicker than init and cold starts cost something."""
    function, name = question.function, question.name
    is_quicker = mean_of(function.init_s) > RESTORE_S.high and not question.is_unknown("init_s")
    is_free_of_them = best is not None and best.size == Size(question.sizes_mb[0], 0)
    if function.snapstart or function.edge or not is_quicker or is_free_of_them:
        return None
    snapshot: dict[str, Any] = {"restore_s": RESTORE_S.settings()}
    snapshot |= {"charged": False} if (function.runtime or "").lower().startswith("java") else {}
    variant = {**(best.variant if best else {}), f"{name}.snapstart": snapshot}
    variant |= {f"{name}.provisioned": 0} if function.provisioned else {}
    variant |= {f"{name}.qualifier": None} if function.qualifier == "$LATEST" else {}
    return choice_with(question, variant)


def choice_with(question: Question, variant: Changes) -> Choice | None:
    """The cheapest size and limits with these other changes. The limits stay as they are unless that is much dearer."""
    if not question.sizes_mb:
        return None
    for with_margin in (True,) if question.holds_p99 else (True, False):
        search = _SizeSearch(question, variant, with_margin)
        found = search.under(question.own_limits_lifted)
        if question.own_limits_lifted and (found is None or found.changes != search.settings(found.size, {})):
            found = _better(search.under({}), found)
        found = found or search.under_protection() or search.under(question.unlimited)
        if found:
            return found
    return None


class _SizeSearch:
    """The search of memory and provisioned concurrency, for one variant of the function."""

    def __init__(self, question: Question, variant: Changes, with_margin: bool) -> None:
        self.question, self.variant, self.with_margin = question, variant, with_margin
        self.judge = question.judge(with_margin)

    def settings(self, size: Size, limits: Changes) -> dict[str, Any]:
        return {**self.question.base, **self.variant, **self.question.changes(size), **limits}

    def under(self, limits: Changes, keep: bool = False) -> Choice | None:
        """The cheapest size under these limits. Unless they are to be kept, a plan then replaces them."""
        quick, confirming = self.judge.for_search(), self.judge.for_confirming()
        if not self.with_margin:
            size = self._cheapest(limits, self.judge.copes)
        else:
            size = self._cheapest(limits, lambda one: quick.copes(one) and self._bears_stress(one))
            if size and not confirming.copes(self.settings(size, limits)):  # the search was misled by luck
                size = self._cheapest(
                    limits, lambda one: quick.copes(one) and confirming.copes(one) and self._bears_stress(one)
                )
        if size is None:
            return None
        sized = self.settings(size, limits) if keep else self._with_least_limits(size)
        plan = plan_to_cope(self.judge, Plan((Fix("size", sized),)), self.question.parameters, spare=RUNG)
        if plan is None:
            return None
        month_usd = self.question.month_usd(self.question.experiment.run(plan.changes))
        return Choice(size, self.variant, limits, plan.changes, month_usd, self.judge, self.with_margin)

    def _with_least_limits(self, size: Size) -> dict[str, Any]:
        """The settings, with the reservation and the account limit that AWS needs to provision so much."""
        name, reserved = self.question.name, self.question.function.reserved
        is_too_low = reserved is not None and reserved < size.provisioned
        reservation = {f"{name}.reserved": size.provisioned} if is_too_low else {}
        return with_account_limit(self.question.scenario, self.settings(size, reservation))

    def under_protection(self) -> Choice | None:
        """The same under a new cap or reservation, which protects a dependency or keeps a neighbour out."""
        question = self.question
        no_cold_starts = lifted(one for one in self.judge.parameters if one.path == f"{question.name}.init_s")
        fastest = self.settings(Size(question.sizes_mb[-1], question.today.provisioned), no_cold_starts)
        plan = plan_to_cope(self.judge, Plan((Fix("size", fastest),)), question.parameters)
        limits = {path: value for fix in (plan.fixes[1:] if plan else ()) for path, value in fix.changes.items()}
        return self.under(limits, keep=True) if limits and "account.concurrency" not in limits else None

    def _bears_stress(self, changes: Changes) -> bool:
        question = self.question
        if all(isinstance(one.trigger, Sync) for one in question.sources.values()):
            return True
        relaxed = (p99_limit("functions", question.name, STRESS_LATENCY * question.p99_s),)
        others = frozenset(question.scenario.nodes) - set(question.sources)
        stressed = self.judge.holding_to(targets=relaxed, baseline=None, exempt=others)
        return stressed.for_search().copes(changes, STRESS_LOAD)

    def _cheapest(self, limits: Changes, holds: Holds) -> Size | None:
        question, sizes_mb = self.question, self.question.sizes_mb
        has_snapshot = f"{question.name}.snapstart" in self.variant
        counts = [0] if has_snapshot else question.provisioned_counts(limits)

        def meets(size: Size) -> bool:
            return holds(self.settings(size, limits))

        def cost(size: Size) -> float:
            return question.month_usd(question.experiment.run(self.settings(size, limits)))

        def smallest(count: int) -> Size | None:
            index = first_holding(sizes_mb, lambda size_mb: meets(Size(size_mb, count)), question.likely_size_index)
            return None if index is None else Size(sizes_mb[index], count)

        found = [one for one in [smallest(counts[0])] if one]
        if len(counts) > 1 and (not found or found[0].memory_mb > sizes_mb[0]) and (start := smallest(counts[-1])):
            too_large_mb = found[0].memory_mb if found else sizes_mb[-1] + 1
            span_mb = [size_mb for size_mb in sizes_mb if start.memory_mb <= size_mb < too_large_mb]
            found += _provisioned_sizes(span_mb, counts, meets, cost)
        if not found:
            return None
        best = min(found, key=cost)
        best = smallest(best.provisioned) or best
        best = self._provisioned_to_save(best, counts, meets, cost)
        today = question.today
        if today.memory_mb in sizes_mb and today.provisioned <= counts[-1] and not has_snapshot:
            best = today if cost(today) <= (1 + KEEP_SHARE) * cost(best) and meets(today) else best
        return self._faster_for_the_price(best, limits, meets, cost)

    def _provisioned_to_save(
        self, best: Size, counts: list[int], meets: Callable[[Size], bool], cost: Callable[[Size], float]
    ) -> Size:
        """Provisioned concurrency that is busy enough costs less than running on demand."""
        question = self.question
        sample = question.experiment.run(self.settings(best, question.unlimited))
        busy = sample.mean("functions", question.name, "mean_concurrency")
        more = [best._replace(provisioned=count) for count in counts if best.provisioned < count <= 1.5 * busy]
        if not more:
            return best
        thrifty = cheapest(more, cost, guess=sum(size.provisioned < 0.9 * busy for size in more))
        return thrifty if _saves(cost(best), cost(thrifty), PROVISIONING_SAVING_SHARE) and meets(thrifty) else best

    def _faster_for_the_price(
        self, best: Size, limits: Changes, meets: Callable[[Size], bool], cost: Callable[[Size], float]
    ) -> Size:
        question = self.question
        larger = [best._replace(memory_mb=size_mb) for size_mb in question.sizes_mb if size_mb > best.memory_mb]
        dear = first_holding(larger, lambda size: cost(size) > (1 + TIE_SHARE) * cost(best), guess=0)
        if not (as_cheap := larger[:dear]):
            return best
        old_s, new_s = (
            question.experiment.run(self.settings(size, limits)).latency_s("functions", question.name)
            for size in (best, as_cheap[-1])
        )
        return as_cheap[-1] if new_s <= FASTER_SHARE * old_s and meets(as_cheap[-1]) else best


def _provisioned_sizes(
    sizes_mb: list[int], counts: list[int], meets: Callable[[Size], bool], cost: Callable[[Size], float]
) -> list[Size]:
    """The fewest provisioned environments that will do, at a spread of sizes. Larger ones need no more of them."""

    def fewest_at(size_mb: int, guess: int) -> int | None:
        return first_holding(counts, lambda count: meets(Size(size_mb, count)), guess)

    if not sizes_mb or (least := fewest_at(sizes_mb[-1], -1)) is None:
        return []
    found, index, last_mb = [Size(sizes_mb[-1], counts[least])], least, 0
    for size_mb in sizes_mb[:-1]:
        if size_mb < SIZE_RATIO * last_mb:
            continue
        if cost(Size(size_mb, counts[least])) >= min(map(cost, found)):  # no size from here on can be cheaper
            break
        if (fewest := fewest_at(size_mb, index)) is not None:
            found.append(Size(size_mb, counts[index := fewest]))
        last_mb = size_mb
    return found
