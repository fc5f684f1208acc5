"""The logs and metrics that `collect` writes, as the log reader understands them."""

import json
import re
import time
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from botocore.stub import Stubber

from lambdalab.collect import logs, sampling
from lambdalab.collect.client import Aws, CallFailed
from lambdalab.collect.metrics import fetch_series
from lambdalab.collect.period import DAY_S, TimeRange, iso_time
from lambdalab.collect.platform_lines import FILTER_PATTERN, platform_line
from lambdalab.logs import read_exports, read_logs, totals
from tests.collect.history import HORIZON_S
from tests.collect.mock_aws import error, run
from tests.collect.shop import SECRET, START_S

ID = "8f5c1a2e-0000-4000-8000-000000000001"
REPORT = (
    f"REPORT RequestId: {ID}\tDuration: 12.50 ms\tBilled Duration: 13 ms\tMemory Size: 128 MB\tMax Memory Used: 70 MB"
)
STREAM = "2027/01/04/[$LATEST]" + "a" * 32
WEEK = TimeRange(START_S - 7 * DAY_S, START_S, 60)
FUNCTION = {"FunctionName": "api"}


def event(time_ms, message=REPORT, stream=STREAM):
    return {"timestamp": int(time_ms), "message": message, "logStreamName": stream}


def serve_log(mock, times_ms, page=700):
    """Answer FilterLogEvents from a log that is too large for moto."""

    def answer(given):
        first, end = np.searchsorted(times_ms, [given["startTime"], given["endTime"] + 1])
        first = int(given.get("nextToken", first))
        rows = range(first, min(first + page, end))
        events = [event(times_ms[row], REPORT.replace(ID[-12:], f"{row:012}")) for row in rows]
        return {"events": events} | ({"nextToken": str(rows.stop)} if rows.stop < end else {})

    mock.answers["FilterLogEvents"] = answer
    mock.answers["DescribeLogGroups"] = {"logGroups": []}


def counts_of(times_ms):
    minutes, counts = np.unique(times_ms // 60_000, return_counts=True)
    return {"Timestamps": list(60 * minutes), "Values": list(counts), "Period": 60}


def windows_of(text):
    word, name, *windows = text.partition("\n")[0].split()
    assert (word, name) == ("SAMPLE", "api")
    return [[round(1000 * datetime.fromisoformat(end).timestamp()) for end in one.split("/")] for one in windows]


def test_the_log_and_metrics_are_those_that_were_simulated(collected, history):
    invocations, metrics, _ = read_exports(collected / "logs", collected / "metrics.json")
    true = history.invocations().query(f"function == 'Payments' and end_s < {HORIZON_S}")
    own = invocations[invocations.function == "shop-payments"]
    assert len(own) == len(true) > 3000
    assert own.duration_ms.sum() == pytest.approx(true.duration_ms.sum(), rel=1e-4)
    assert (own.start_kind == "cold").sum() == (true.start_kind == "cold").sum() > 0
    true = history.metrics().query(f"function == 'Orders' and time_s < {HORIZON_S}")
    for name in ("Invocations", "Errors", "Duration", "DurationMaximum", "ConcurrentExecutions"):
        assert list(metrics[metrics.function == "shop-orders"][name]) == pytest.approx(list(true[name]), abs=1e-3)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (REPORT + f"\t\nXRAY TraceId: 1-{SECRET}\tSampled: true\t\n", REPORT),
        (REPORT + f"\tStatus: error\tError Type: {SECRET}", REPORT + "\tStatus: error"),
        (
            REPORT + f"\tStatus: error\tError Type: Runtime.{SECRET}",
            REPORT + "\tStatus: error\tError Type: Runtime.Unknown",
        ),
        (REPORT + "\tBilled Restore Duration: 9 ms\tRestore Duration: 8.1 ms", REPORT + "\tRestore Duration: 8.1 ms"),
        (f"START RequestId: {ID} Version: 7 {SECRET}", f"START RequestId: {ID} Version: 7"),
        (f"INIT_START Runtime Version: {SECRET}:1.v2", "INIT_START"),
        (f"RequestId: {ID} Error: Runtime exited with error: {SECRET}", None),
        (f"START RequestId: {SECRET} Version: 1", None),
        (f"{SECRET} {REPORT}", None),
        (json.dumps({"type": "platform.start", "record": {"requestId": SECRET, "version": "1"}}), None),
        (json.dumps({"type": "platform.report", "record": {"requestId": ID, "metrics": {"durationMs": SECRET}}}), None),
        ('{"type": "platform.report"', None),
    ],
)
def test_only_the_platform_s_own_fields_are_kept(message, expected):
    assert platform_line(message) == expected


@pytest.mark.parametrize("name", ["tail-detailed.txt", "tail-json.txt"])
def test_the_kept_lines_give_the_table_of_the_whole_log(tmp_path, name):
    file = Path(__file__).parents[1] / "logs" / "samples" / name
    parts = [event.split(maxsplit=2) for event in re.split(r"\n(?=\d{4}-\d\d-\d\dT)", file.read_text())]
    terms = [term.strip() for term in FILTER_PATTERN.replace('"', "").split("?")[1:]]
    sent = [(time, stream, message) for time, stream, message in parts if any(term in message for term in terms)]
    lines = [f"{time} {stream} {line}\n" for time, stream, message in sent if (line := platform_line(message))]
    (tmp_path / file.name).write_text("".join(lines))
    kept, whole = read_logs(tmp_path / file.name), read_logs(file)
    columns = ["request_id", "start_s", "end_s", "init_ms", "duration_ms", "billed_ms", "start_kind", "provisioned"]
    pd.testing.assert_frame_equal(kept[columns], whole[columns], rtol=0, atol=0.011)
    assert list(kept.outcome.replace("error", "success")) == list(whole.outcome.replace("error", "success"))


@pytest.mark.parametrize("count", [100, 100_000])
def test_a_log_without_the_handler_s_lines_never_counts_no_errors(mock, monkeypatch, tmp_path, count):
    monkeypatch.setattr(sampling, "MOST_INVOCATIONS", 240)
    times_ms = np.linspace(1000 * WEEK.since_s, 1000 * WEEK.until_s - 1, count).astype(int)
    serve_log(mock, times_ms)
    (tmp_path / "api.log").write_text(logs.fetch_log(Aws(), FUNCTION, WEEK, counts_of(times_ms)).text)
    assert totals(read_logs(tmp_path))["errors"] is None


def test_empty_pages_are_followed():
    aws, times = Aws(), 1000 * WEEK.since_s + np.arange(2)
    with Stubber(aws.client("logs")) as stub:
        stub.add_response("describe_log_groups", {"logGroups": []})
        for token, events in enumerate([[], [event(times[0])], [], []]):
            stub.add_response("filter_log_events", {"events": events, "nextToken": str(token)})
        stub.add_response("filter_log_events", {"events": [event(times[1])]})
        text, failure = logs.fetch_log(aws, FUNCTION, WEEK, counts_of(times))
        stub.assert_no_pending_responses()
    stream = STREAM.replace("[", "api[")
    assert (text, failure) == ("".join(f"{iso_time(time)} {stream} {REPORT}\n" for time in times), None)


def test_pages_of_metrics_are_joined_and_a_failed_series_is_left_out():
    def result(name, minutes, status):
        times = [datetime.fromtimestamp(60 * minute, UTC) for minute in minutes]
        return {"Id": name, "Timestamps": times, "Values": list(minutes), "StatusCode": status}

    aws = Aws()
    group = [{"Namespace": "AWS/Lambda", "MetricName": name, "Stat": "Sum", "Dimensions": {}} for name in "AB"]
    with Stubber(aws.client("cloudwatch")) as stub:
        stub.add_response(
            "get_metric_data", {"MetricDataResults": [result("m0", [1], "PartialData")], "NextToken": "1"}
        )
        stub.add_response("get_metric_data", {"MetricDataResults": [], "NextToken": "2"})
        last = [result("m0", [2], "Complete"), result("m1", [1], "InternalError")]
        stub.add_response("get_metric_data", {"MetricDataResults": last})
        (series,) = fetch_series(aws, group, WEEK)
    assert (series["MetricName"], series["Timestamps"], series["Values"]) == ("A", [60, 120], [1, 2])


def test_a_busy_log_is_sampled_in_proportion_to_its_traffic(mock, monkeypatch):
    """A quarter of the week's invocations come in ten minutes, and the rest evenly."""
    monkeypatch.setattr(sampling, "MOST_INVOCATIONS", 2_400)
    rng, since_ms, job_ms = np.random.default_rng(1), 1000 * WEEK.since_s, 1000 * (WEEK.since_s + 4 * DAY_S + 4_000)
    steady, job = rng.integers(since_ms, 1000 * WEEK.until_s, 300_000), rng.integers(job_ms, job_ms + 600_000, 100_000)
    serve_log(mock, times_ms := np.sort(np.concatenate([steady, job])))
    text = logs.fetch_log(Aws(), FUNCTION, WEEK, counts_of(times_ms)).text
    windows = windows_of(text)
    kept_ms = np.array([round(1000 * datetime.fromisoformat(line[:24]).timestamp()) for line in text.splitlines()[1:]])
    assert list(kept_ms) == [
        time for start, end in windows for time in times_ms[(times_ms >= start) & (times_ms < end)]
    ]
    assert len(windows) == 24
    assert len(kept_ms) == pytest.approx(4_800, rel=0.01)
    assert np.mean((kept_ms >= job_ms) & (kept_ms < job_ms + 600_000)) == pytest.approx(0.25, abs=0.042)
    assert set((kept_ms - since_ms) // (1000 * DAY_S)) == set(range(7))


def test_without_metrics_a_quiet_log_is_still_whole(mock):
    serve_log(mock, np.arange(1000 * WEEK.since_s, 1000 * WEEK.until_s, 3_600_000))
    text = logs.fetch_log(Aws(), FUNCTION, WEEK, None).text
    assert (text.count("\n"), "SAMPLE" in text) == (7 * 24, False)


def test_time_before_the_retention_is_not_taken_for_quiet(mock):
    serve_log(mock, times_ms := np.arange(1000 * WEEK.since_s, 1000 * WEEK.until_s, 3_600_000))
    mock.answers["DescribeLogGroups"] = {"logGroups": [{"logGroupName": "/aws/lambda/api", "retentionInDays": 1}]}
    ((start_ms, end_ms),) = windows_of(logs.fetch_log(Aws(), FUNCTION, WEEK, counts_of(times_ms)).text)
    assert (start_ms / 1000, end_ms / 1000) == pytest.approx((time.time() - DAY_S, WEEK.until_s), abs=60)


def test_a_failed_window_loses_no_other(mock):
    serve_log(mock, np.arange(1000 * WEEK.since_s, 1000 * WEEK.until_s, 3_600_000))
    served, second_ms = mock.answers["FilterLogEvents"], 1000 * (WEEK.since_s + 7 * 3600)
    mock.answers["FilterLogEvents"] = lambda given: error("Busy") if given["startTime"] == second_ms else served(given)
    text, failure = logs.fetch_log(Aws(), FUNCTION, WEEK, None)
    assert windows_of(text) == [[1000 * WEEK.since_s, second_ms], [second_ms + 7 * 3_600_000, 1000 * WEEK.until_s]]
    assert str(failure) == "logs:FilterLogEvents failed (Busy)"


def test_a_shared_log_group_gives_only_the_function_s_own_streams(mock):
    day = time.strftime("%Y/%m/%d/", time.gmtime(START_S - 60))
    events = [event(1000 * START_S - 5, stream=f"{day}{name}[7][{'a' * 32}]") for name in ("api", "api-2", SECRET)]
    mock.answers["FilterLogEvents"] = lambda given: {
        "events": [one for one in events if one["logStreamName"].startswith(given["logStreamNamePrefix"])]
    }
    function = FUNCTION | {"LoggingConfig": {"LogGroup": "shared"}}
    text = logs.fetch_log(Aws(), function, WEEK, counts_of(np.array([1000 * START_S - 5]))).text
    assert [line.split()[1] for line in text.splitlines()] == [events[0]["logStreamName"]]


def test_a_log_of_failures_alone_is_not_collected():
    with pytest.raises(CallFailed, match="WARN"):
        logs.fetch_log(Aws(), FUNCTION | {"LoggingConfig": {"SystemLogLevel": "WARN"}}, WEEK, None)


@pytest.mark.usefixtures("shop")
def test_memory_does_not_grow_with_the_logs(mock, monkeypatch, tmp_path):
    monkeypatch.setattr(sampling, "MOST_INVOCATIONS", 240)
    mock.answers["GetMetricData"] = error("AccessDenied")

    def peak_bytes(count):
        serve_log(mock, np.linspace(1000 * (START_S - DAY_S), 1000 * START_S, count).astype(int), page=30)
        tracemalloc.start()
        run(
            "collect", "--function", "shop-orders", "--since", "1d", "--until", iso_time(1000 * START_S), "-o", tmp_path
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    run("collect", "--function", "shop-orders", "--since", "1h", "-o", tmp_path)  # so that all is imported
    assert peak_bytes(2_000_000) < peak_bytes(2_000) + 1_000_000
