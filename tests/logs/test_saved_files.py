"""The samples as people really save them, and files that must be refused by name."""

import csv
import gzip
import io
import json
import random
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lambdalab import InputError
from lambdalab.io import opening
from lambdalab.logs import read_logs, totals

SAMPLES = Path(__file__).parent / "samples"
SHAPES = ["tail-detailed.txt", "tail-json.txt", "insights-message.csv", "filter-log-events.json", "console-metrics.csv"]
SAVES = {
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "carriage returns": lambda text: text.replace("\n", "\r").encode(),
    "Windows-1252": lambda text: text.replace("order", "café").encode("cp1252"),
    "two members": lambda text: gzip.compress(text[:500].encode()) + gzip.compress(text[500:].encode()),
    "packed twice": lambda text: gzip.compress(gzip.compress(text.encode("utf-16"))),
    "title": lambda text: f"Export of Monday\n\n{text}".encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="export"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_logs(f"api={tmp_path / name}")

    return read


def clean(name):
    return read_logs(f"api={SAMPLES / name}")


def sample(name):
    return (SAMPLES / name).read_text()


def resaved(name, cell=lambda text: text, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([map(cell, row) for row in csv.reader(io.StringIO(sample(name)))])
    return text.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("words", ["Duration:\xa012.50\xa0ms, café", "注文を受け付けました、ありがとう"])
def test_text_is_the_same_wherever_its_letters_fall(tmp_path, words, encoding):
    line = f"2027-01-04T09:00:00Z {words}\nEND RequestId: 1f\n"
    for shift in range(len(line.encode())):
        text = "x" * shift + 100 * line
        (tmp_path / "log").write_text(text, encoding)
        assert b"".join(opening.text_blocks(tmp_path / "log")).decode() == text


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("save", SAVES)
def test_encodings_line_ends_and_packing_change_nothing(read, name, save):
    assert read(SAVES[save](sample(name)), "named-wrongly.gz").equals(clean(name))


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: text.replace("\t", " "),
        lambda text: text.replace("\t", "\u00a0 ").replace(" ms", "\u00a0ms"),
        lambda text: "Timestamp\tMessage\n" + re.sub(r"(?m)^(\S+) (2026/\S+) ", r"\1\t\2\t", text),
        lambda text: re.sub(r"(?m)^(\S+ 2026/\S+) ", r"\1\n\n", text),
        lambda text: re.sub(r"(?m)^(\S+) (2026/\S+) ", "\x1b[32m\\1\x1b[0m \x1b[36m\\2\x1b[0m ", text),
        lambda text: re.sub(r"(?m)^(\S{10})T(\S+)\+00:00 (\S+) (.*)", r"| \1 \2 | \3 | \4 |", text.replace("\t", " ")),
        lambda text: re.sub(r"(\d)\.(\d\d) ms", r"\1,\2 ms", text),
        lambda text: re.sub(r"(\d)(\d{3}(\.\d\d)? ms)", r"\1,\2", text),
        lambda text: "\n".join(random.Random(1).sample(lines := text.splitlines(), len(lines))),
        lambda text: '[{"events": []}]\n' + text,
        lambda text: re.sub("(?m)^(?=.)", "api.log:", text),
    ],
)
def test_pasted_text(read, paste):
    assert read(paste(sample("tail-detailed.txt"))).equals(clean("tail-detailed.txt"))


@pytest.mark.parametrize(
    "text",
    [
        resaved("insights-fields.csv", lambda cell: re.sub(r"(\d)\.(\d+)$", r"\1,\2", cell), delimiter=";"),
        resaved("insights-fields.csv", lambda cell: f"{int(cell):,}" if cell.isdigit() else cell, delimiter="\t"),
        resaved("insights-fields.csv", lambda cell: cell.replace("2026-03-16", "16/03/2026")),
        resaved("insights-fields.csv", lambda cell: re.sub("2026-03-16 0(.*)", r"3/16/26 \1 AM", cell)),
        resaved("insights-fields.csv", lambda cell: cell.upper() if "@" in cell else cell, quoting=csv.QUOTE_ALL),
        sample("insights-fields.csv") + "\n,,,,,,,\n\n" + sample("insights-fields.csv"),
        sample("insights-fields.csv").replace("fe09d0\n", "fe09d0,,\n"),
    ],
)
def test_spreadsheets(read, text):
    assert read(text).equals(clean("insights-fields.csv"))


@pytest.mark.parametrize(
    "reshape",
    [
        lambda events: json.dumps(events),
        lambda events: "\n".join(map(json.dumps, events)),
        lambda events: json.dumps([{"events": [event]} for event in events]),
        lambda events: f"```json\n{json.dumps({'events': events}, sort_keys=True)}\n```\n",
    ],
)
def test_reshaped_json_in_small_blocks(read, reshape, monkeypatch):
    monkeypatch.setattr(opening, "PIECE_BYTES", 7)
    events = json.loads(sample("filter-log-events.json"))["events"]
    assert read(reshape(events)).equals(clean("filter-log-events.json"))


def test_messages_that_the_console_parsed(read, monkeypatch):
    monkeypatch.setattr(opening, "PIECE_BYTES", 7)
    messages = [json.loads(line) | {"spans": [{"a": 1}, {"b": 2}]} for line in sample("json-format.txt").splitlines()]
    assert read(json.dumps([{"@message": message} for message in messages], indent=2)).equals(clean("json-format.txt"))


def test_a_row_of_totals_is_no_invocation(read):
    table = read(sample("insights-fields.csv") + "\nTotal,,5512.3,6616,,,,\n")
    assert (len(table), table.attrs["unreadable"]) == (11, 1)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((SAMPLES / "s3-export.gz").read_bytes())))
    assert read_logs("api=-").equals(clean("s3-export.gz"))
    assert not sys.stdin.closed


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds nothing.*aws logs tail"),
        ("hello\n", "no REPORT line.*aws logs tail"),
        ('{"events": []}', "JSON with no report"),
        (b"PK\x03\x04abc", "workbook"),
        (sample("filter-log-events.json")[:5000], "JSON is cut off"),
        ((SAMPLES / "s3-export.gz").read_bytes()[:600], "cannot be read"),
        ((SAMPLES / "s3-export.gz").read_bytes()[:100] + b"\xff" * 600, "cannot be read"),
        ('{"awslogs": {"data": "abcd"}}', "not Base64 of gzip"),
        (sample("insights-fields.csv").replace("2026-03-16", "03/04/2026"), "day or the month first"),
        (sample("insights-fields.csv").replace("2026-03-16 06:", ""), "cut the times short"),
        (re.sub(r"(?m)^\d{13}", "1.7738E+12", sample("console-download.csv")), "cut the times short"),
        (re.sub(r" 06:[\d:.]+", "", sample("insights-fields.csv")), "lost their time of day"),
        ('@requestId,@duration\na,"1,234"\n', "decimals or thousands"),
        (sample("get-metric-data.json").replace("296.0", "null"), "datapoint 1 of Invocations"),
        (sample("get-metric-data.json").replace("296.0", "1e300"), "datapoint 1 of Invocations"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_what_cannot_be_read_is_refused_by_its_cause(read, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(content)
    assert "export" in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("source", ["no-such-file.log", "", 3, pd.DataFrame()])
def test_sources_that_are_no_files(source):
    with pytest.raises(InputError, match=r"does not exist|not a path"):
        read_logs(source)


@pytest.mark.parametrize("opening_text", ["", 'timestamp,message\n1,"', '{"events":[{"message":"'])
def test_limit_on_line_length(read, opening_text):
    with pytest.raises(InputError, match="limit on line length"):
        read(opening_text + "x" * 48_000_000)


def test_limit_on_unpacked_size(read, monkeypatch):
    monkeypatch.setattr(opening, "ANY_EXPANSION_BYTES", 1_000_000)
    with pytest.raises(InputError, match="limit on unpacked size"):
        read(gzip.compress(b"\n" * 5_000_000))


@pytest.mark.parametrize("name", [*SHAPES, "insights-fields.csv", "get-query-results.json", "get-metric-data.json"])
@given(
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 40), st.sampled_from(['"', ",", "\n", "9", "é", "{", ""])), max_size=3
    )
)
def test_damage_gives_a_table_or_a_message(tmp_path_factory, name, edits):
    text, path = sample(name), tmp_path_factory.getbasetemp() / "damaged"
    for share, length, put in edits:
        at = int(share * len(text))
        text = text[:at] + put + text[at + length :]
    path.write_text(text)
    try:
        figures = totals(read_logs(path))
    except InputError as error:
        figures = {"invocations": 0, "message": str(error)}
    assert "\n" not in figures.get("message", "")
    assert (
        figures.get("kind") == "metrics" or figures["invocations"] <= totals(read_logs(SAMPLES / name))["invocations"]
    )
