"""What the logs behind an invocations table cannot tell, as flags on its rows and notes for its reader."""

import numpy as np

from lambdalab.logs.buffers import Columns
from lambdalab.logs.collector import Collector
from lambdalab.logs.events import ERROR, SUCCESS, UNKNOWN, LogEvent
from lambdalab.logs.starts import COLD, RESTORED, WARM

_EMULATED_INIT_MS = 5  # no real runtime starts so fast


def hidden_errors(reports: Columns, codes: np.ndarray, custom: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The seeming successes that a handler's exception would have left just the same, and a note for each cause.

    `codes` numbers each stream's function, and `custom` lists those on a custom runtime.
    """
    # One exception in a known wording shows that the function's runtime is among those known.
    unknown = np.setdiff1d(custom, codes[reports["stream"][reports["outcome"] == ERROR]])
    on_unknown_runtime = np.isin(codes, unknown)[reports["stream"]]
    causes = {
        "The log holds only reports, which do not show a handler's exceptions": ~reports["shows_errors"],
        "A custom runtime may log a handler's exception in any words, or not at all": on_unknown_runtime,
        "Some lines at level ERROR read the same whether or not the handler caught the error": reports["doubtful"],
    }
    hidden, notes = np.zeros(len(reports["stream"]), bool), []
    for cause, rows in causes.items():
        if (rows := rows & (reports["outcome"] == SUCCESS)).any():
            notes.append(f"{cause}, so the log cannot tell how many failed. The Errors metric can.")
            hidden |= rows
    return hidden, notes


def note_caveats(collector: Collector, reports: Columns, others: Columns, is_named: np.ndarray) -> None:
    def note(rows: np.ndarray, text: str) -> None:
        if count := int(rows.sum()):
            collector.note(text.format("The invocations" if rows.all() else f"{count:,} of {len(rows):,} invocations"))

    kind, timed, streamed = reports["start_kind"], ~np.isnan(reports["time"]), is_named[reports["stream"]]
    emulated = (
        ~streamed & (reports["init_ms"] < _EMULATED_INIT_MS) & (reports["memory_used_mb"] == reports["memory_mb"])
    )
    note(emulated, "{} come from sam local or the runtime emulator. Its times and memory are no basis for a model.")
    note(~timed, "{} have no timestamps, so traffic and concurrency are unknown.")
    note(timed & (reports["tick_s"] == 1), "{} are timed only to the second, so concurrency is approximate.")
    note(timed & (reports["tick_s"] == 60), "{} are timed only to the minute, so their concurrency means little.")
    note(~streamed, "{} name no log stream, so environments are unknown and a start after a reset may count as warm.")
    note(reports["outcome"] == UNKNOWN, "{} have no status, so errors and timeouts are unknown. Export @message too.")
    note(kind == UNKNOWN, "{} come without @initDuration, so cold starts are unknown. Export @message too.")
    note(reports["edge"], "{} ran on Lambda@Edge, which has its own prices.")
    if (reports["outcome"] > SUCCESS).all() and np.isnan(reports["started_s"]).all() and timed.all():
        collector.note("Every invocation failed. A filter, or system log level WARN, may have left out the others.")
    waited = (kind == COLD) | (kind == RESTORED)
    saw_init = (
        np.isin(reports["stream"][waited], others["stream"][others["kind"] == LogEvent.INIT_START]) & timed[waited]
    )
    if unsure := int((~saw_init & ~emulated[waited]).sum()):
        collector.note(
            f"For {unsure:,} of the {int(waited.sum()):,} cold starts there is no timed INIT_START, "
            "so the init may have been done ahead of the request."
        )
    rounded = (reports["billed_ms"][:1000] % 100 == 0) & (reports["duration_ms"][:1000] % 100 > 0)
    if rounded.mean() > 0.9 and (kind == WARM).all():
        collector.note("Billing is in steps of 100 ms, as before December 2020. Such logs may not show cold starts.")
    for names in collector.streams.functions:
        if len(names) > 1:
            collector.note(
                f"A log mixes {', '.join(sorted(names))} and names no streams, so they cannot be told apart."
            )
