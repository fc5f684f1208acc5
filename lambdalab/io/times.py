"""Timestamps as AWS writes them, and as spreadsheets write them back. A time with no zone is UTC."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lambdalab.io.numbers import read_numbers
from lambdalab.support.errors import InputError

REMEDY = "use the file as it was exported, or save its times as 2026-03-15 18:45:40.059"
_DAY_AND_MONTH = r"^(\d{1,2})([/.-])(\d{1,2})[/.-](\d{4}|\d\d)\b,?"
# The slowest is last.
_SPELLINGS = ("ISO8601", "%Y-%m-%d %I:%M:%S.%f %p", "%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %I:%M %p", "mixed")
_SPREADSHEET_DAY_OF_1970 = 25_569


def machine_times(written: pa.Array) -> np.ndarray | None:
    """Unix seconds, if all the times are ISO 8601 or epoch numbers."""
    if not pa.types.is_string(written.type):
        return _from_epoch(written.cast(pa.float64()).to_numpy(zero_copy_only=False))
    written = pc.if_else(pc.equal(written, ""), None, written) if pc.any(pc.equal(written, "")).as_py() else written
    dates = [pa.timestamp("us", "UTC"), pa.timestamp("us")]
    for kind in dates if len(written) and "-" in (written[0].as_py() or "") else [pa.int64(), *dates]:
        with suppress(pa.ArrowInvalid):
            written[:20].cast(kind)  # a cast that fails is slow, so fail on a few
            numbers = written.cast(kind).cast(pa.int64()).to_numpy(zero_copy_only=False)
            return _from_epoch(numbers) if kind == pa.int64() else numbers / 1e6
    return None


def spelled_times(written: pa.Array) -> np.ndarray:
    """Unix seconds from any spelling that has one meaning. Text with no digit is no time."""
    text = written.to_pandas().str.replace(r"[\s\x{a0}\x{202f}\x{fffd}]+", " ", regex=True).str.strip(" '")
    text = text.where(text.str.contains(r"\d"))
    seconds = np.full(len(text), np.nan)
    if len(cut := text[text.str.fullmatch(r"\d[.,]\d{0,10}[eE]\+?\d+|[\d:]+:\d\d([.,]\d+)?( ?[AP]M)?")]):
        raise InputError(f"a spreadsheet has cut the times short, as in {cut.iloc[0]!r}; {REMEDY}")
    numeric = text.str.fullmatch(r"\d+([.,]\d+)?([eE]\+?\d+)?|\d{1,3}([,. '\x{2019}]\d{3}){3,}([.,]\d+)?").to_numpy()
    if numeric.any():
        seconds[numeric] = _from_epoch(read_numbers({"time": pa.array(text[numeric])})["time"])
    dated = text.notna().to_numpy() & ~numeric
    dates = _year_first(text[dated]).str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    parsed = pd.Series(pd.NaT, dates.index, "datetime64[us, UTC]")
    for spelling in _SPELLINGS:
        left = parsed.isna()
        with warnings.catch_warnings(action="ignore"):
            parsed[left] = pd.to_datetime(dates[left], utc=True, format=spelling, errors="coerce").dt.as_unit("us")
    if len(bad := text[dated][parsed.isna() | (parsed.dt.year < 1970)]):
        raise InputError(f"{bad.iloc[0][:40]!r} is not a date and time; {REMEDY}")
    seconds[dated] = parsed.astype("int64") / 1e6
    return seconds


def read_times(written: pa.Array) -> np.ndarray:
    """Unix seconds from a whole column."""
    seconds = machine_times(written)
    return spelled_times(written) if seconds is None else seconds


def _from_epoch(numbers: np.ndarray) -> np.ndarray:
    """Spreadsheet days, or any unit from seconds to nanoseconds since 1970: their sizes do not overlap."""
    if ((numbers > 1e11) & (numbers < 1e14)).all():
        return numbers / 1e3
    days = np.round((numbers - _SPREADSHEET_DAY_OF_1970) * 86_400.0, 3)
    seconds = np.select(
        [numbers < 1e6, numbers < 1e11, numbers < 1e14, numbers < 1e17],
        [days, numbers, numbers / 1e3, numbers / 1e6],
        numbers / 1e9,
    )
    return np.where((seconds > 1e9) & (seconds < 5e9), seconds, np.nan)  # else it is some other number


def _year_first(dates: pd.Series) -> pd.Series:
    parts = dates.str.extract(_DAY_AND_MONTH).dropna()
    if parts.empty:
        return dates
    first, second = parts[0].astype(int), parts[2].astype(int)
    day_first = (first > 12).any() or (parts[1] == ".").all() or (first == second).all()
    if not day_first and not (second > 12).any():
        raise InputError(f"{dates[parts.index[0]]!r} could have the day or the month first; {REMEDY}")
    dates = dates.str.replace(_DAY_AND_MONTH, r"\4-\3-\1" if day_first else r"\4-\1-\3", regex=True)
    return dates.str.replace(r"^(\d\d-\d\d?-)", r"20\1", regex=True)
