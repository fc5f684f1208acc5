"""Traces as people save them."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import lambdalab as ll
from lambdalab.cli import app


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("trace") / "trace.csv"

    def read(content, **choices):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return ll.Trace(file=path, **choices)._recorded

    return read


@pytest.mark.parametrize(
    "content",
    [
        "arrival_s\n0\n0.5\n62\n",
        "0\n0.5\n62",
        "arrival_s\r\n0\r\n\r\n0,5\r\n62\r\n",
        "Load test, 3 March\n\nid;Arrival (ms);duration_ms\na;0;9\nb;500;9\n;;\nc;62000;9\n",
        ",arrival_s\n0,0\n1,0.5\n2,62\n",
        "# arrival_s\n0\n0.5\n# a pause\n62\n",
        "arrival_s\n0\n0.5\narrival_s\n62\n",
        "1773600000\n1773600000.5\n1773600062\n",
        "timestamp\n1773600000000\n1773600000500\n1773600062000\n",
        "2026-03-15T18:45:40Z\n2026-03-15T19:45:40.5+01:00\n2026-03-15T18:46:42Z\n",
        "when\tpath\n15/03/2026 18:45:40\t/a\n15/03/2026 18:45:40.5\t/b\n15/03/2026 18:46:42\t/a\n",
        "Date,Time\n2026-03-15,23:59:40\n2026-03-15,23:59:40.5\n2026-03-16,00:00:42\n",
        "arrival_s\n0\n0.5\n62\n".encode("utf-16"),
        gzip.compress(b"arrival_s\n0\n0.5\n62\n", mtime=0),
    ],
)
def test_arrival_times(read, content):
    assert read(content) == ll.Times(at_s=[0, 0.5, 62])


@pytest.mark.parametrize(
    ("content", "period_s"),
    [
        ("count\n5\n1200\n0\n7\n", 60),
        ("requests_per_5_minutes\n5\n1200\n0\n7\n", 300),
        ("minute,requests\n1,5\n2,1200\n4,7\n", 60),
        ('hour,Invocations\n0,5\n1,"1,200"\n2,0\n3,7\nTotal,"1,212"\n', 3600),
        ("Timestamp;Sum\n15.03.2026 18:15;7\n15.03.2026 18:00;5\n15.03.2026 18:05;1.200\n", 300),
        ("time,count\n1773600000,5.0\n1773600001,1200.0\n1773600003,7.0\n", 1),
        ("function,minute_1,minute_2,minute_3,minute_4\napi,5,1200,0,7\n", 60),
        ("Exported,2026-03-15\ntime_s,count\n0,5\n10,1200\n30,7\n", 10),
        ("function,Hour 1,Hour 2,Hour 3,Hour 4,Total\napi,5,1200,0,7,1212\n", 3600),
    ],
)
def test_counts(read, content, period_s):
    assert read(content) == ll.Counts(counts=[5, 1200, 0, 7], period_s=period_s)


@pytest.mark.parametrize(
    "content",
    [
        "minute,count\n0,5\n1,\n2,7\n",
        "minute,count\n0,5\n1,n/a\n2,7\n",
        "count\n5\nN/A\n7\n",
        "count\n5\n6\n\n7\n",
        'count\n5\n6\n""\n7\n',
        "function,minute_1,minute_2,minute_3\napi,5,,7\n",
        "function,minute_1,minute_2,minute_3\napi,5,7\n",
    ],
)
def test_a_count_that_is_not_given_is_not_zero(read, content):
    with pytest.raises(ll.InputError, match="write 0 if there were no requests"):
        read(content)


def test_choosing_a_column_or_a_row(read):
    assert read("minute,api,web\n0,1,2\n1,3,4\n", column="WEB").counts == (2, 4)
    assert read("start_s,arrival_s\n1,2\n3,4\n", column="arrival_s").at_s == (2, 4)
    assert read("function,minute,count\na,0,1\nb,0,2\nb,2,3\n", row="b").counts == (2, 0, 3)
    assert read("function,hour_0,hour_1\n1,11,12\n11,1,2\n", row="11").counts == (1, 2)
    minutes = ",".join(map(str, range(1, 1441)))
    azure = f"HashOwner,HashApp,HashFunction,Trigger,{minutes}\no,a,f,http,{minutes}\no,a,g,http{',2' * 1440}\n"
    assert read(azure, row="f").counts == tuple(range(1, 1441))


@pytest.mark.parametrize(
    ("content", "choices", "message"),
    [
        ("", {}, "empty"),
        ('count\n""\n5\n7\n', {}, "count 1 is blank"),
        ("arrival_s\n", {}, "no header with numbers"),
        ("10\n20\n30\n", {}, "times or counts"),
        ("value\n1.5\n0.2\n", {}, "times or counts"),
        ("0,5\n1,7\n", {}, "no header"),
        ("0.1\n0.2\noops\n0.3\n", {}, "'oops' is not"),
        ("arrival_s\n#DIV/0!\n0.5\n", {}, "'#DIV/0!' is not"),
        ("NaN\n0.5\n", {}, "for its time"),
        ("minute,count\n0,\n1,\n", {}, "holds no count"),
        ("arrival_s\n1\n-2\n", {}, "'-2' is not a time"),
        ("arrival_s,path\n1,a\n,b\n", {}, "for its time"),
        ("arrival_s\n0\n1773600000\n", {}, "decades"),
        ("time\n46096.78\n46096.79\n", {}, "spreadsheet's date"),
        ("time\n01/02/2026 10:00:00\n01/02/2026 10:00:01\n", {}, "day or the month first"),
        ("minute,api,web\n0,1,2\n1,3,4\n", {}, "requests or periods"),
        ("minute,requests,invocations\n0,1,2\n", {}, "choose one with column"),
        ("minute,requests\n0,1\n", {"column": "request"}, "did you mean 'requests'"),
        ("slot,count\n0,1\n5,2\n", {}, "could be the time"),
        ("minute,count\n0,1\n0,2\n", {}, "more than one count"),
        ("minute,count\n0,1.5\n", {}, "not a whole count"),
        ("minute,count\n0,1.000\n1,5\n", {}, "decimals or thousands"),
        ("minute,count\n0,1,5\n", {}, "more cells"),
        ("time_s,count\n0,1\n61,2\n120,3\n", {}, "too uneven"),
        ("minute,requests_per_second\n0,1\n1,2\n2,1\n3,1\n", {}, "whole count"),
        ("time_s,count\n0,1\n1,1\n99999999,1\n", {}, "limit of"),
        ("function,arrival_s\na,1\nb,2\n", {}, "2 functions"),
        ("function,minute_1,minute_2\napi,1,2\nweb,3,4\n", {}, "row = 'api'"),
        ("function,minute_1,minute_2\napi,1,2\nweb,3,4\n", {"row": "apo"}, "did you mean 'api'"),
        ("arrival_s\n1\n", {"row": "api"}, "remove row"),
    ],
)
def test_nothing_is_guessed(read, content, choices, message):
    with pytest.raises(ll.InputError, match=message) as refusal:
        read(content, **choices)
    assert "trace.csv" in str(refusal.value)


@given(st.lists(st.integers(0, 5000), max_size=30), st.sampled_from(",;\t"), st.randoms())
def test_counts_survive_shuffling_and_missing_zeros(read, middle, separator, random):
    counts = [1, 1, *middle, 1]
    times = pd.date_range("2026-03-15 23:50", periods=len(counts), freq="min")
    rows = [f"{time}{separator}{count}" for time, count in zip(times, counts, strict=True) if count]
    random.shuffle(rows)
    assert read("\n".join([f"time{separator}count", *rows])) == ll.Counts(counts=counts)


@given(st.text('0123456789,;\n\n".:-e timecount_', max_size=40), st.sampled_from(["", "time,count\n", "arrival_s\n"]))
def test_any_text_is_read_or_refused_in_a_line(read, text, header):
    try:
        outcome = read(header + text)
    except ll.InputError as error:
        outcome = str(error)
    assert isinstance(outcome, ll.Times | ll.Counts) or "\n" not in outcome


@pytest.mark.parametrize(("name", "row"), [("llm_code_2023", None), ("functions_2019_per_minute", 7)])
def test_real_traces_run_through_the_command(measurements, tmp_path, name, row):
    path = measurements / "azure-arrivals" / f"{name}.csv.gz"
    traffic = f'{{ kind = "trace", file = "{path}"{f", row = {row}" if row else ""} }}'
    (tmp_path / "api.toml").write_text(f"horizon_s = 86400\n[functions.api]\nduration_s = 0.5\ntraffic = {traffic}")
    done = CliRunner().invoke(app, ["simulate", str(tmp_path / "api.toml"), "--json"], catch_exceptions=False)
    summary, table = json.loads(done.stdout)["functions"]["api"], pd.read_csv(path, index_col=0 if row else None)
    assert summary["requests"] == (table.loc[row].sum() if row else len(table)) > 0
    if not row:
        times = table["arrival_s"].to_numpy()
        in_flight = np.arange(1, len(times) + 1) - np.searchsorted(times + 0.5, times, side="right")
        assert summary["peak_concurrency"] == in_flight.max()


def test_a_trace_is_scaled_without_its_file(tmp_path):
    file = tmp_path / "day.csv"
    file.write_text("count\n10\n20\n")
    trace = ll.Trace(file=file, scale=2)
    thrice = ll.Trace(file=file, scale=6)
    file.unlink()
    assert trace.scaled(3) == thrice
    assert (trace.expected_requests(120), trace.scaled(3).expected_requests(120)) == (60, 180)
