"""How many healthy messages of a backlog are dead-lettered, under each way of limiting concurrency."""

import lambdalab as ll
from lambdalab import plot
from lambdalab.aws.limits import SQS_MAX_RETENTION_S, SQS_MAXIMUM_CONCURRENCY
from lambdalab.simulation.simulate import simulate_variant
from lambdalab.support import checks
from lambdalab.support.formats import counted, number, seconds
from lambdalab.worksheets.answers import UNLIMITED, Answer, Duration

_MOST_MESSAGES = 200_000
_RELEASED, _HELD, _CAPPED = SETUPS = (
    "Reserved concurrency, batch released",
    "Reserved concurrency, batch held",
    "Maximum concurrency",
)


def answer(
    backlog: int,
    limit: int,
    duration_s: Duration,
    timeout_s: float,
    visibility_timeout_s: float,
    max_receive_count: int | None,
    seed: int = 0,
) -> Answer:
    """Drain a backlog one message at a time, with `limit` as reserved concurrency and as maximum concurrency."""
    checks.whole(1, backlog=backlog)
    checks.whole(1, 100_000, limit=limit)
    size = int(min(backlog, _MOST_MESSAGES))
    lowest, highest = SQS_MAXIMUM_CONCURRENCY
    maximum = min(max(limit, lowest), highest)
    setups: dict[str, dict[str, object]] = {
        _RELEASED: {"worker.reserved": limit, "platform.sqs_throttled_batch": "released"},
        _HELD: {"worker.reserved": limit, "platform.sqs_throttled_batch": "held"},
        _CAPPED: {"worker.trigger.maximum_concurrency": maximum},
    }
    queue = ll.SQS(
        batch_size=1,
        visibility_timeout_s=visibility_timeout_s,
        max_receive_count=max_receive_count,
        retention_s=SQS_MAX_RETENTION_S,
    )
    worker = ll.Function(duration_s=duration_s, timeout_s=timeout_s, traffic=ll.Burst(size=size), trigger=queue)
    scenario = ll.Scenario(
        functions={"worker": worker}, account=UNLIMITED, horizon_s=1, drain_s=SQS_MAX_RETENTION_S + 86_400
    )
    results = {name: simulate_variant(scenario.replace(changes), seed) for name, changes in setups.items()}
    rows = ll.sweep(lambda setup: results[setup], {"setup": list(setups)}, jobs=1).set_index("setup")

    dead, capped = rows.dead_letters, rows.loc[_CAPPED]
    span = " to ".join(dict.fromkeys(number(count) for count in sorted(dead[[_RELEASED, _HELD]])))
    if not dead.any():
        sentences = [f"Of {counted(size, 'message')}, none is dead-lettered, whichever way the limit is set."]
    else:
        sentences = [
            f"Of {counted(size, 'message')}, the dead-letter queue gets {span} under reserved concurrency, and "
            f"{number(dead[_CAPPED]) if dead[_CAPPED] else 'none'} under maximum concurrency."
        ]
    if capped.timeouts:
        sentences.append(
            f"The handler can also outlast its timeout of {timeout_s:g} s, which no concurrency limit prevents. Under "
            f"maximum concurrency, {capped.timeouts:,.0f} of {counted(capped.invocations, 'invocation')} timed out."
        )
    if visibility_timeout_s < timeout_s:
        sentences.append(
            "The visibility timeout is shorter than the function's timeout, so a message can be received again while "
            "it is being handled. AWS refuses to create such a trigger."
        )
    if (rows.expired + rows.unfinished).any():
        sentences.append("Some messages expire, because the backlog lasts longer than the 14 days that SQS allows.")
    else:
        sentences.append(f"Under maximum concurrency, the queue is empty after {seconds(capped.finished_s)}.")
    if maximum != limit:
        sentences.append(f"Maximum concurrency must be from {lowest} to {highest:,}, so {maximum:,} was used.")
    if size < backlog:
        sentences.append(
            f"Only {size:,} of your {backlog:,.0f} messages were simulated. The whole backlog would take longer, and "
            "could leave more dead letters."
        )

    receives = counted(max_receive_count, "receive") if max_receive_count else "any number of receives"
    figure = plot.show(
        plot.bars(dead.rename(lambda name: name.replace(", ", ",\n")), "Dead letters", colour="dead_letter"),
        alt="A bar of dead letters for each way of limiting concurrency.",
        caption=f"One simulated run, with {receives} allowed. It is not known whether Lambda releases or holds a "
        "throttled batch, so read the first two bars as the ends of a rough range.",
    )
    columns = {"throttles": "Throttles", "dead_letters": "Dead letters", "finished_s": "Time to empty the queue"}
    caption = "A dead letter leaves the queue too, so a shorter time does not always mean that more work was done."
    table = plot.table(rows.rename_axis("Kind of limit"), {"finished_s": seconds}, columns=columns, caption=caption)
    return Answer(sentences, figure, [table], rows[list(columns)])
