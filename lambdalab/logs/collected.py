"""The folder that `lambdalab collect` writes: its exports, its template, and the time that it covers."""

import json
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lambdalab.support.errors import InputError

SAMPLE = b"SAMPLE "  # opens a log that is whole only within some windows of time
DESCRIPTION = "Live settings, written by lambdalab collect. Not for deployment."
STATE_FOLDER = ".collect"
NOTHING_RAN = "no invocation was collected; collect again with an earlier --since, and any permission that it asked for"

Interval = tuple[float, float]


class CollectedFolder(NamedTuple):
    template: Path
    exports: list[Path]  # without whatever else the user keeps there
    period: Interval
    modified_s: dict[str, float]  # when each function was last deployed, where AWS says
    is_simulated: bool


def collected_folder(folder: Path) -> CollectedFolder | None:
    """None for any other folder. One whose template is damaged is refused, since its settings would be lost."""
    template = folder / "template.json"
    try:
        text = template.read_bytes()
    except OSError:
        return None
    try:
        stated = json.loads(text)["Metadata"]["lambdalab"]
        period = _interval(stated["Since"], stated["Until"])
        modified_s = {
            name: pd.Timestamp(time).timestamp() for name, time in dict(stated.get("LastModified", {})).items()
        }
    except (ValueError, LookupError, TypeError) as error:
        if DESCRIPTION.encode() not in text and not (folder / STATE_FOLDER).is_dir():
            return None
        cause = f"Metadata.lambdalab lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{template} is not as collect wrote it ({cause:.200}); mend it, or collect again") from None
    exports = [path for path in (folder / "logs", folder / "metrics.json") if path.exists()]
    return CollectedFolder(template, exports, period, modified_s, "Simulated" in stated)


def sample_windows(head: bytes) -> tuple[str, tuple[Interval, ...]]:
    """The function and the windows on a log's first line, `SAMPLE NAME START/END START/END ...`."""
    try:
        _, function, *windows = head.partition(b"\n")[0].decode().split()
        return function, tuple(sorted(_interval(*window.split("/")) for window in windows))
    except (ValueError, TypeError):
        raise InputError("its first line says that it is a sample, but not of which times; collect it again") from None


def _interval(start: str, end: str) -> Interval:
    return pd.Timestamp(start).timestamp(), pd.Timestamp(end).timestamp()
