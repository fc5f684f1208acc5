"""How many batches Lambda's SQS pollers keep in flight. They do not look at reserved concurrency."""

from lambdalab.engine.calendar.clock import on_clock
from lambdalab.engine.calendar.events import ADD_POLLER, POLL, POLLER_RESTED
from lambdalab.engine.rules.random_numbers import draw
from lambdalab.engine.rules.requests import set_timer
from lambdalab.engine.runtime.primitives import count_up_to, hot
from lambdalab.engine.state import SUCCESS, EnvironmentState, Poller, SourceState

RING = 4_096  # a power of two, above the most pollers that a deployment can bring
_FADE = 1 - 1 / 64  # what the traffic needs is judged from about the last 64 batches


@hot
def has_free_poller(source: SourceState, now: float) -> bool:
    """If not, messages are waiting, so the pollers start to grow."""
    poller = source.poller
    while poller.came_back < poller.went_away and poller.back_s[poller.came_back % RING] <= now:
        poller.came_back, poller.active = poller.came_back + 1, poller.active - 1
    if now >= poller.review_s:
        needed = poller.peak_active if now < poller.review_s + poller.idle_s else poller.active
        needed += max(_not_made_up(poller), 0)
        poller.limit = max(poller.least_when_quiet, min(poller.limit, needed))
        poller.review_s, poller.peak_active = now + poller.idle_s, poller.active
    at_work = min(poller.limit, max(poller.limit - _not_made_up(poller), poller.least))
    if poller.active < at_work:
        return True
    if poller.came_back < poller.went_away and now >= poller.wake_s:  # a return is an event only if messages wait
        poller.wake_s = poller.back_s[poller.came_back % RING]
        set_timer(source, POLL, now, poller.wake_s)
    if not poller.growing and poller.limit != (poller.least if _is_shrinking(poller) else poller.most):
        poller.growing = True
        set_timer(source, ADD_POLLER, now, now + poller.step_s)
    return poller.active + 1 <= at_work * poller.deploy_factor and _just_deployed(source, now)


@hot
def _not_made_up(poller: Poller) -> int:
    """The resting pollers that have no stand-in."""
    return poller.resting - int(poller.made_up * poller.limit + 1e-9)


@hot
def _just_deployed(source: SourceState, now: float) -> bool:
    lifecycle = source.function.lifecycle
    version = count_up_to(lifecycle.deployments_s, lifecycle.deployment_count, now)
    return version > 0 and now < lifecycle.deployments_s[version - 1] + source.poller.deploy_overlap_s


@hot
def _is_shrinking(poller: Poller) -> bool:
    """The last batch failed; or more rest than Lambda makes up for, and the traffic alone would need fewer."""
    if poller.limit < poller.least:
        return False
    more_than_needed = poller.limit >= poller.least_held and poller.limit * poller.sent_s > poller.work_s
    return poller.failing or (more_than_needed and _not_made_up(poller) > 0)


@hot
def occupy_poller(poller: Poller) -> None:
    poller.active += 1
    poller.peak_active = max(poller.peak_active, poller.active)


@hot
def release_poller(source: SourceState, environment: EnvironmentState, now: float) -> None:
    """A batch has ended. Its poller rests if it failed, and otherwise spends some time on the queue."""
    poller = source.poller
    poller.failing = environment.outcome != SUCCESS and poller.backs_off and not source.handler.reports_failures
    if poller.failing and poller.rests and poller.most > poller.least:  # so few pollers never back off
        poller.active, poller.resting = poller.active - 1, poller.resting + 1
        set_timer(source, POLLER_RESTED, now, now + draw(poller.rests))
    elif poller.overhead_s:
        poller.back_s[poller.went_away % RING] = on_clock(now + poller.overhead_s)
        poller.went_away += 1
    else:
        poller.active -= 1
    if environment.attempt == 1:
        # By Little's law, the traffic needs `work_s / sent_s` pollers. A backlog that was sent at once needs all.
        reached_s = max(poller.reached_s, environment.batch.deliveries.last.request.arrived_s)
        poller.sent_s = _FADE * poller.sent_s + reached_s - poller.reached_s
        poller.work_s = _FADE * poller.work_s + now - environment.started_s + poller.overhead_s
        poller.reached_s = reached_s


@hot
def rescale(poller: Poller) -> None:
    poller.growing = False
    if _is_shrinking(poller):
        back_off(poller)
    else:
        poller.limit = min(poller.most, poller.limit + 1)
        poller.peak_active = max(poller.peak_active, poller.limit)  # it has had no time to go unused


@hot
def back_off(poller: Poller) -> None:
    if poller.backs_off and poller.limit > poller.least:
        poller.limit -= 1
