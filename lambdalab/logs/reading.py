"""Files, folders and standard input, in any shape, as tables."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from tqdm import tqdm

from lambdalab.io.csv_table import first_lines
from lambdalab.io.opening import text_blocks
from lambdalab.logs.assembly import assemble_invocations
from lambdalab.logs.collected import NOTHING_RAN, SAMPLE, CollectedFolder, collected_folder, sample_windows
from lambdalab.logs.collector import EXAMPLES, Collector
from lambdalab.logs.json_shape import json_start, read_json
from lambdalab.logs.messages import read_text
from lambdalab.logs.metrics import assemble_metrics, graph_header, read_graph_csv
from lambdalab.logs.table_shape import log_header, markdown_header, read_csv, read_markdown, role_of
from lambdalab.support.errors import InputError
from lambdalab.support.progress import progress

Source = str | os.PathLike[str]

_HOW_TO_EXPORT = (
    "export the function's whole log, as with: aws logs tail /aws/lambda/NAME --since 1d > NAME.log (CLI version 2), "
    "or with Logs Insights if its log group's class is Infrequent Access"
)


class Exports(NamedTuple):
    """What a set of exports holds: either table may be None. `notes` is what the tables' reader must be told.

    Examples
    --------
    >>> Exports(invocations=None, metrics=None, notes=[]).notes
    []
    """

    invocations: pd.DataFrame | None
    metrics: pd.DataFrame | None
    notes: list[str]


def read_logs(*sources: Source | Iterable[Source]) -> pd.DataFrame:
    r"""Read CloudWatch exports, in any shape, as the invocations table; metric exports give the metrics table.

    Parameters
    ----------
    *sources
        Files, folders, ``"-"`` for standard input, or lists of these. What several of them hold counts once.
        A log that names no function takes its file's name; ``"orders=export.csv"`` gives it another.

    Returns
    -------
    pandas.DataFrame
        Sorted by time. What the files cannot tell is missing. ``attrs["notes"]`` lists what you should know about
        them, and ``attrs["unreadable"]`` counts the reports that could not be read.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "api.log").write_text(
    ...         "REPORT RequestId: 1f\tDuration: 12.50 ms\tBilled Duration: 413 ms\tMemory Size: 128 MB\t"
    ...         "Max Memory Used: 70 MB\tInit Duration: 400.00 ms"
    ...     )
    ...     invocations = read_logs(folder)
    >>> invocations[["duration_ms", "init_ms", "start_kind", "outcome"]]
       duration_ms  init_ms start_kind  outcome
    0         12.5    400.0       cold  success
    """
    invocations, metrics, notes = read_exports(*sources)
    if invocations is None:
        return metrics
    if metrics is not None:
        invocations.attrs["notes"] = [
            *notes,
            "The metric exports are left out: lambdalab.logs.read_exports gives both.",
        ]
    return invocations


def read_exports(*sources: Source | Iterable[Source]) -> Exports:
    """Read logs and metric exports together. It takes what `read_logs` takes, and gives both tables.

    Examples
    --------
    >>> import json, pathlib, tempfile
    >>> export = {"Label": "Errors", "Datapoints": [{"Timestamp": "2027-01-04T09:00:00Z", "Sum": 3}]}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "errors.json").write_text(json.dumps(export))
    ...     exports = read_exports(folder)
    >>> exports.invocations, exports.metrics["Errors"].tolist()
    (None, [3.0])
    """
    collector, empty = Collector(), []
    collected: list[CollectedFolder] = []
    with progress(None, "Reading", "B") as bar:
        for path, name, function in _files(sources, collected):
            try:
                collector.begin_file(path, name, function)
                if found := _read_file(collector, path, name, bar):
                    empty.append(f"{name} holds {found}")
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
    tables = assemble_invocations(collector), assemble_metrics(collector)
    notes = [*_losses(collector, empty), *collector.notes]
    notes += [
        f"{one.template.parent.name} is simulated: none of it comes from AWS." for one in collected if one.is_simulated
    ]
    if all(table is None for table in tables):
        if collected:
            raise InputError(NOTHING_RAN)
        found = " ".join(notes).rstrip(".") or "there are no files"
        raise InputError(f"no invocations or metrics found: {found}; {_HOW_TO_EXPORT}")
    for table in tables:
        if table is not None:
            table.attrs.update(notes=list(notes), unreadable=collector.unreadable)
            if collector.windows:
                table.attrs["windows"] = collector.windows
            if collector.empty_series:
                table.attrs["empty_series"] = frozenset(collector.empty_series)
            if len(collected) == 1:
                (folder,) = collected
                table.attrs.update(template=str(folder.template), period=folder.period, modified_s=folder.modified_s)
    return Exports(*tables, notes)


def _files(
    sources: Iterable[Any], collected: list[CollectedFolder], function: str | None = None
) -> Iterator[tuple[Path | None, str, str | None]]:
    """Each file's path, its name in messages, and the function that the caller has named for it.

    The collected folders among the sources are added to `collected`.
    """
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            if not isinstance(source, Iterable) or isinstance(source, bytes | pd.DataFrame) or hasattr(source, "read"):
                raise InputError(f"a {type(source).__name__} is not a path; give files, folders or '-'")
            yield from _files(source, collected)
        elif source == "-":
            yield None, "standard input", function
        elif found := source != "" and collected_folder(path := Path(source).expanduser()):
            collected.append(found)
            yield from _files(found.exports, collected, function)
        elif source != "" and os.path.isdir(path):
            for folder, folders, names in os.walk(path, onerror=_refuse_folder):
                folders[:] = sorted(name for name in folders if not name.startswith("."))
                files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
                yield from ((file, str(file.relative_to(path)), function) for file in files if file.is_file())
        elif source != "" and os.path.exists(path):
            yield path, path.name, function
        elif not function and (named := re.fullmatch(r"([\w.:$-]+)=(.+)", os.fspath(source))):
            yield from _files([named[2]], collected, named[1])
        else:
            raise InputError(f"{os.fspath(source)!r} does not exist; give a log file, a folder of them, or '-'")


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename} cannot be listed ({error.strerror}); check its permissions")


def _read_file(collector: Collector, path: Path | None, name: str, bar: tqdm) -> str | None:
    """Gather a file's events or series. Returns what it holds instead, if it has neither."""

    def counted(block: bytes) -> bytes:
        collector.bytes_read += len(block)
        bar.update(len(block))
        return block

    series = len(collector.series)
    with closing(text_blocks(path)) as opened:
        rest = map(counted, opened)
        head = next(rest, b"")
        if head.startswith(b"SIMULATED"):
            collector.note(f"{name} is simulated: none of it comes from AWS.")
        if head.startswith(SAMPLE):
            function, collector.windows[function] = sample_windows(head)
        if head.startswith(b"PK\x03\x04"):
            return "a zip archive or a workbook, which must first be unpacked or saved as CSV"
        if (start := json_start(head)) is not None:
            read_json(collector, head[start:], rest)
            found = "JSON with no report or datapoint"
        elif markdown := markdown_header(head):
            read_markdown(collector, markdown, head, rest)
            found = "a Markdown table with no report"
        elif header := graph_header(lines := first_lines(head)):
            read_graph_csv(collector, header, head, rest)
            found = "a graph with no datapoint of Lambda's"
        elif header := log_header(lines, head):
            read_csv(collector, header, head, rest)
            found = f"a table of {', '.join(filter(role_of, header.cells))[:200]} with no report"
        else:
            read_text(collector, chain([head], rest))
            found = "text with no REPORT line" if head.strip() else "nothing"
    collector.end_file()
    return None if collector.file_reports or len(collector.series) > series else found


def _losses(collector: Collector, empty: list[str]) -> Iterator[str]:
    if collector.unreadable:
        examples = "; ".join(collector.examples)
        yield f"Reports that could not be read and are left out: {collector.unreadable:,}. See {examples}."
    if collector.quoted:
        yield (
            f"Lines with a report after other text: {collector.quoted:,}. They are taken for the application's own and "
            "left out."
        )
    for query in collector.queries.values():
        if (rows := sum(query.rows.values())) < query.matched:
            yield (
                f"{query.file_name}: the query was cut off at {rows:,} of {query.matched:,.0f} records. "
                "Fetch every page, raise its limit, or export shorter periods and read them together."
            )
    if empty:
        more = f"; and {len(empty) - EXAMPLES:,} more files hold no report" if len(empty) > EXAMPLES else ""
        yield f"{'; '.join(empty[:EXAMPLES])}{more}."
