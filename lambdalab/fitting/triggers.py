"""What invokes a function. A log does not say, so it is what the user, a template or a metric says, or else unknown."""

import numpy as np
import pandas as pd

from lambdalab.aws.limits import ASYNC_MAX_RETRIES
from lambdalab.fitting.estimates import Estimates, Given
from lambdalab.model.triggers import SQS, Async, Stream, Sync, Trigger
from lambdalab.observations.calls import Calls
from lambdalab.observations.observed import Observed

KINDS: dict[str, type[Trigger]] = {"sync": Sync, "async": Async, "sqs": SQS, "stream": Stream}
# The metrics that only a function with this kind of trigger has.
OWN_METRICS = {
    "stream": ("IteratorAge", "IncomingRecords"),
    "sqs": ("ApproximateAgeOfOldestMessage", "NumberOfMessagesSent"),
    "async": ("AsyncEventsReceived", "AsyncEventAge"),
}
# The settings on which a polled trigger's capacity turns.
POLLER_SETTINGS = {
    "sqs": ("batch_size", "batch_window_s", "maximum_concurrency", "visibility_timeout_s"),
    "stream": ("batch_size", "batch_window_s", "shards"),
}


def fit_trigger(estimates: Estimates, observed: Observed, given: Given) -> Trigger:
    """The trigger. Of one that is known only by its kind, the settings that matter are listed as unknown."""
    stated = given.get("trigger")
    if isinstance(stated, Trigger):
        estimates.given("trigger", stated)
        return stated
    measured = {kind: name for kind, names in OWN_METRICS.items() for name in names if observed.has(name)}
    kind = stated or next(iter(measured), None)
    if kind is None:
        estimates.guessed("trigger", Sync(), "no log shows it; give --trigger or --template")
        return Sync()

    trigger = KINDS[kind]()
    unknown = POLLER_SETTINGS.get(kind, ())
    if isinstance(trigger, SQS):  # AWS allows no timeout above the visibility timeout
        trigger = SQS(visibility_timeout_s=max(trigger.visibility_timeout_s, estimates.settings()["timeout_s"]))
    elif isinstance(trigger, Async) and observed.errors:
        has_most_retries = attempts_of(observed.calls, trigger).max(initial=0) >= ASYNC_MAX_RETRIES  # the default
        unknown = () if has_most_retries else ("max_retries",)
    if stated:
        estimates.given("trigger", trigger)
    else:
        estimates.fitted("trigger", trigger, f"the metrics have {measured[kind]}")
    if unknown:
        estimates.unknown += [f"trigger.{key}" for key in unknown]
        estimates.notes.append(
            f"No export shows the trigger's {', '.join(unknown)}; give --template, or write them as in "
            f"""--trigger '{{kind="{kind}", {unknown[0]}=1}}'."""
        )
    return trigger


def attempts_of(calls: Calls, trigger: Trigger) -> np.ndarray:
    """How many earlier calls were for the same event. Lambda's retries of an event keep its request id."""
    attempts = np.zeros(len(calls), np.int64)
    if isinstance(trigger, Async) and len(calls):
        ids = calls.request_id
        repeated = (np.bincount(ids + 1)[ids + 1] > 1) & (ids >= 0)
        attempts[repeated] = pd.Series(ids[repeated]).groupby(ids[repeated]).cumcount()
    return attempts
