"""How many messages a handler writes twice, as written and with each of three remedies."""

import lambdalab as ll
from lambdalab import plot, theory
from lambdalab.aws.prices import MONTH_S
from lambdalab.support import checks
from lambdalab.support.formats import counted, number, seconds
from lambdalab.worksheets.answers import Answer

RETRY = ll.Retry(attempts=2, timeout_s=4)
_MOST_MESSAGES = 200_000


def designs(failure_rate: float, unacknowledged_rate: float = 0) -> dict[str, list[ll.Step]]:
    """Four versions of a handler that connects, commits and reads. The last step is the acknowledgement."""
    connect = ll.Step(name="connect", latency_s=0.02, failure_rate=failure_rate)
    commit = ll.Step(name="commit", latency_s=0.01, failure_rate=failure_rate, commits=True)
    read = ll.Step(name="read", latency_s=0.02, failure_rate=failure_rate)
    acknowledge = ll.Step(name="acknowledge", failure_rate=unacknowledged_rate)
    return {
        "As written": [connect, commit, read, acknowledge],
        "With retries": [*(step.replace({"retry": RETRY}) for step in (connect, commit, read)), acknowledge],
        "Read first": [connect, read, commit, acknowledge],
        "With a key": [connect, commit.replace({"idempotency_key": True}), read, acknowledge],
    }


def pipeline(steps: list[ll.Step], messages: float, timeout_s: float, horizon_s: float = MONTH_S) -> ll.Scenario:
    """A queue that delivers `messages` evenly, one at a time and at most twice, to a handler of these steps."""
    queue = ll.SQS(batch_size=1, visibility_timeout_s=6 * timeout_s, max_receive_count=2)
    traffic = ll.Steady(rate_per_s=messages / horizon_s)
    worker = ll.Function(steps=tuple(steps), timeout_s=timeout_s, traffic=traffic, trigger=queue)
    return ll.Scenario(functions={"worker": worker}, horizon_s=horizon_s)


def answer(messages: float, failure_rate: float, unacknowledged_rate: float, timeout_s: float, seed: int = 0) -> Answer:
    """A month's expected errors, dead letters and double writes, beside a short simulation."""
    checks.whole(1, messages=messages)
    checks.chance(failure_rate=failure_rate, unacknowledged_rate=unacknowledged_rate)
    steps, sample = designs(failure_rate, unacknowledged_rate), min(messages, _MOST_MESSAGES)
    grid = {"design": list(steps)}
    rows = ll.sweep(lambda design: theory.sqs_pipeline(steps[design], 2, messages=messages), grid, jobs=1)
    runs = ll.sweep(lambda design: pipeline(steps[design], sample, timeout_s), grid, seed=seed, jobs=1)
    rows = rows.assign(simulated=runs.double_writes).set_index("design")
    doubles, funnel = rows.double_writes, theory.timeout_funnel(steps["With retries"][:-1], timeout_s)

    if doubles["As written"]:
        sentences = [
            f"With the original handler, expect {number(doubles['As written'])} double writes a month.",
            f"If you retry each call, expect {number(doubles['With retries'])}.",
            f"If you read the setting before the commit, expect {number(doubles['Read first'])}.",
            "With an idempotency key, there are none.",
        ]
    else:
        sentences = [
            "At these rates nothing is written twice.",
            "Use an idempotency key anyway, because SQS can deliver a message twice even when nothing fails.",
        ]
    if dead := rows.dead_letters["As written"]:
        sentences.append(f"The original handler produces {number(dead, 2)} dead letters a month on average.")
    sentences.append(
        f"If each call gets {RETRY.attempts} attempts of {RETRY.timeout_s:g} s, the three calls take "
        f"{seconds(funnel.worst_s)} at worst, which {'fits' if funnel.fits else 'does not fit'} in your timeout"
        + ("." if funnel.fits else f". To make them fit, {funnel.advice[0]}.")
    )

    figure = plot.show(
        plot.bars(doubles, "Double writes in a month", colour="duplicate"),
        alt="A bar of double writes for each of four designs.",
        caption=f"The double writes to expect from each version of the handler, in a month of "
        f"{counted(messages, 'message')}. The bars come from the formula, with a `maxReceiveCount` of 2.",
    )
    columns = {
        "errors": "Errors a month",
        "dead_letters": "Dead letters a month",
        "double_writes": "Double writes a month",
        "simulated": "Double writes in a short simulation",
    }
    caption = (
        f"The monthly counts come from the formula. The short simulation has {counted(sample, 'message')}. For that "
        f"many, the formula gives the original handler {number(doubles['As written'] * sample / messages, 2)} double "
        "writes on average. Small counts vary a lot by chance."
    )
    table = plot.table(rows.rename_axis("Version"), columns=columns, caption=caption)
    return Answer(sentences, figure, [table], rows)
