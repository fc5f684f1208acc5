"""The time of a batch, split into what each invocation takes and what each record adds. A log shows only the sum."""

import numpy as np
import pandas as pd

from lambdalab.fitting.counted_traffic import messages_of
from lambdalab.fitting.durations import stretched
from lambdalab.fitting.estimates import Estimates, column
from lambdalab.model.distributions import mean_of
from lambdalab.observations.coverage import FEW_EVENTS
from lambdalab.support.finding import P99_SHARE
from lambdalab.support.formats import number, rounded

BLOCK_PERIODS = 3  # summed, since a batch may hold messages of the period before
FEWEST_BLOCKS = 10
LARGEST_ERROR = 0.05  # of a fitted record's time, as a share of the most that it could be
SINGLE_RECORDS = 1.1  # in batches no larger on average, the logged spread is that of one record


def fit_per_record(estimates: Estimates, metrics: pd.DataFrame, partial_responses: bool, given_s: float | None) -> None:
    """Move the records' share of `duration_s` to `per_record_s`: as given, or by regression, or else not at all."""
    whole_s = estimates.settings()["duration_s"]
    messages, batches = messages_of(metrics).sum(), column(metrics, "Invocations").sum()
    size = max(messages / batches, 1) if batches else 1.0
    if given_s is not None:
        per_record_s = given_s
    elif (share := _records_share(metrics, partial_responses or bool(column(metrics, "Errors").any()))) is not None:
        per_record_s = share * mean_of(whole_s) / size
    else:
        estimates.not_fitted("per_record_s", 0.0, "nothing shows what a further record takes; give --per-record")
        return

    ratio = per_record_s / max(mean_of(whole_s), 1e-9)
    value = stretched(whole_s, ratio) if size < SINGLE_RECORDS and mean_of(whole_s) else rounded(per_record_s, 3)
    if given_s is None:
        estimates.fitted("per_record_s", value, "by regression of the running time on batches and messages")
    else:
        estimates.given("per_record_s", value)
    rest_s = stretched(whole_s, max(1 - ratio * size, 0))
    estimates.revise("duration_s", rest_s, f"less the records' time, at {number(size)} a batch")


def _records_share(metrics: pd.DataFrame, hides_retries: bool) -> float | None:
    """The share of the running time that grows with the messages. None if batch sizes vary too little to show it."""
    batches = column(metrics, "Invocations")
    table = np.column_stack([batches, messages_of(metrics), batches * column(metrics, "Duration")])
    if len(table) < FEWEST_BLOCKS * BLOCK_PERIODS or not table.sum(axis=0).all():
        return None
    # With each column as shares of its total, the two coefficients are the two shares of the running time.
    blocks = np.add.reduceat(table / table.sum(axis=0), np.arange(0, len(table), BLOCK_PERIODS))
    blocks = blocks[blocks[:, 0] > 0]
    of_batches, of_messages, of_time = (blocks / np.sqrt(blocks[:, :1])).T  # weighted, as a sum's variance grows
    extra_messages, extra_time = of_messages - of_batches, of_time - of_batches
    # A retry adds a batch and no message, which passes for a smaller batch that takes just as long. That does not last
    # from block to block as a real change of size does, so the block before serves as an instrumental variable.
    instrument = np.roll(extra_messages, 1) if hides_retries else extra_messages
    if len(blocks) < FEWEST_BLOCKS or (spread := instrument @ extra_messages) <= 0:
        return None
    share = instrument @ extra_time / spread
    error = (extra_time - share * extra_messages).std() * np.linalg.norm(instrument) / spread
    return float(np.clip(share, 0, 1)) if error < LARGEST_ERROR else None


def fit_record_errors(estimates: Estimates, metrics: pd.DataFrame) -> None:
    """With partial responses, no metric counts a record that fails. More batches than messages are a sign of them.

    The surplus may also be a backlog from before the exports, so the rate is listed as unknown.
    """
    messages = messages_of(metrics).sum()
    batches = (column(metrics, "Invocations") - column(metrics, "Errors")).sum()
    if messages and batches - messages > max(P99_SHARE * messages, FEW_EVENTS):
        evidence = f"{batches:,.0f} batches ran without an error for only {messages:,.0f} messages"
        estimates.guessed("record_error_rate", rounded(1 - messages / batches, 3), evidence)
