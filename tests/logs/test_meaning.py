"""What the rows mean: cases worked by hand from the samples' own lines."""

import gzip
import json
import re
from pathlib import Path

import pandas as pd
import pytest

from lambdalab import InputError, diagnose
from lambdalab.io.tables import INVOCATION_COLUMNS
from lambdalab.logs import read_exports, read_logs, totals

SAMPLES = Path(__file__).parent / "samples"
REPORT = "REPORT RequestId: {}\tDuration: 5.00 ms\tBilled Duration: 5 ms\tMemory Size: 128 MB\tMax Memory Used: 60 MB"


def notes(table):
    return " ".join(table.attrs["notes"])


def read(folder, *texts):
    for index, text in enumerate(texts):
        (folder / str(index)).write_text(text)
    return read_logs(folder)


def test_start_is_when_the_request_took_the_environment():
    table = read_logs(SAMPLES / "tail-detailed.txt")
    assert list(table) == list(INVOCATION_COLUMNS)
    firsts = table[table.start_kind != "warm"]
    assert firsts.start_kind.tolist() == ["cold", "init_retried", "preinitialised"]
    assert firsts.init_ms.tolist() == [8951.62, 10007.98, 9289.12]
    minute_s = pd.Timestamp("2026-03-11T08:15").timestamp()
    assert (firsts.start_s - minute_s).tolist() == pytest.approx([6.213, 6.253, 32.463], abs=1e-4)
    assert (set(table.function), set(table.version), set(table.provisioned)) == ({"scoring"}, {"$LATEST"}, {False})


def test_outcomes_and_the_resets_after_them():
    table = read_logs(SAMPLES / "raw-tabs.txt")
    assert table.outcome.tolist()[2:7] == ["error", "success", "timeout", "success", "out_of_memory"]
    assert table.start_kind.tolist() == ["cold", *["warm"] * 4, "reset", "warm", "reset", "warm"]
    assert table.start_s.isna().all()
    assert "no timestamps" in notes(table)


def test_an_exception_belongs_to_its_own_attempt():
    table = read_logs(SAMPLES / "filter-log-events.json")
    assert table.outcome[table.request_id.str.startswith("fd5f0d6a")].tolist() == ["error", "success"]


def test_untimed_messages_newest_first(tmp_path):
    messages = [event["message"] for event in json.loads((SAMPLES / "filter-log-events.json").read_text())["events"]]
    table = read(tmp_path, json.dumps([{"@message": message} for message in reversed(messages)]))
    assert table.duration_ms[table.outcome == "error"].tolist() == [196.61]


def test_versions_and_functions_are_kept_apart():
    table = read_logs(SAMPLES / "json-format.txt", SAMPLES / "insights-message.csv", SAMPLES / "sam-logs.txt")
    counts = table.groupby(["function", "version"]).size().to_dict()
    assert counts == {("sam-logs", "14"): 7, ("payments", "$LATEST"): 9, ("pricing", "$LATEST"): 5, ("pricing", "7"): 3}
    assert (table.start_kind == "restored").sum() == 4


@pytest.mark.parametrize("prefix", ["", r"\1 "])
def test_a_poorer_copy_of_a_log_adds_nothing(tmp_path, prefix):
    text = (SAMPLES / "tail-detailed.txt").read_text()
    table = read(tmp_path, re.sub(r"(?m)^(\S{19})\S+ 2026/\S+ ", prefix, text), text)
    assert table.equals(read_logs(SAMPLES / "tail-detailed.txt"))


def test_equal_rows_with_no_request_id_count_each(tmp_path):
    assert len(read(tmp_path, "@timestamp,@duration\n" + "2027-01-04 09:00:00.250,3\n" * 2)) == 2


def test_an_export_to_s3_names_streams_in_its_folders(tmp_path):
    (folder := tmp_path / "task" / f"2023-10-02-[$LATEST]{'a' * 32}").mkdir(parents=True)
    lines = gzip.decompress((SAMPLES / "s3-export.gz").read_bytes()).splitlines(keepends=True)
    for index, part in enumerate([lines[:8], lines[8:]]):
        (folder / f"00000{index}.gz").write_bytes(gzip.compress(b"".join(part)))
    (tmp_path / "aws-logs-write-test").write_text("Permission Check Successful")
    table = read_logs(tmp_path)
    assert (len(table), set(table.environment)) == (8, {f"2023/10/02/[$LATEST]{'a' * 32}"})
    assert "aws-logs-write-test holds text with no REPORT line" in notes(table)


def test_damaged_reports_are_counted_and_the_applications_text_is_not_kept(tmp_path):
    lines = [
        REPORT.format("a"),
        REPORT.format("b")[:50],
        REPORT.format("c") + "\tInit Dur",
        REPORT.format("d") + "\tStatus: time",
        REPORT.format("e") + "\tNew Field: 3 units",
        REPORT.format("f") + "\tInit Duration: 0.00 ms",
        "secret " + REPORT.format("g"),
        "REPORT RequestId: secret is my Secret",
        "START RequestId: i Version: secret",
        "[ERROR] Database: secret is down",
        REPORT.format("i"),
        "START RequestId: j Version: 1",
    ]
    table = read(tmp_path, "\n".join(lines))
    assert table.request_id.tolist() == ["a", "e", "f", "i"]
    assert (set(table.outcome), set(table.start_kind), table.attrs["unreadable"]) == ({"success"}, {"warm"}, 4)
    assert "0, line 2; 0, line 3; 0, line 4" in notes(table)
    assert "START but no report" in notes(table)
    assert "secret" not in (notes(table) + table.to_csv()).lower()


def test_what_a_shape_cannot_tell_is_missing_and_said(tmp_path):
    table = read(tmp_path, "@requestId,@duration\na,3\n")
    assert table[["start_kind", "outcome", "billed_ms", "environment", "provisioned"]].isna().all(axis=None)
    assert totals(table)["cold_starts"] is None
    assert "cold starts are unknown" in notes(table)
    assert "no basis for a model" in notes(read_logs(SAMPLES / "sam-local.txt"))


def test_cut_off_queries_are_noticed(tmp_path):
    text = (SAMPLES / "get-query-results.json").read_text()
    assert "cut off" not in notes(read(tmp_path, text))
    assert "cut off at 6 of 25,000" in notes(read(tmp_path, text.replace('Matched": 6.0', 'Matched": 25000.0')))
    assert "probably cut off" in notes(
        read(tmp_path, "@requestId,@duration\n" + "".join(f"{n},3\n" for n in range(1000)))
    )


def test_logs_and_metrics_together():
    sources = [SAMPLES / "console-metrics.csv", SAMPLES / "tail-detailed.txt"]
    exports = read_exports(sources)
    assert (len(exports.invocations), set(exports.metrics.function)) == (9, {"checkout"})
    assert exports.metrics.iloc[0][["Invocations", "Errors", "ConcurrentExecutions"]].tolist() == [161, 1, 5]
    assert "metric exports are left out" in notes(read_logs(sources))


def statistics(label, statistic, values):
    points = [{"Timestamp": f"2027-01-04T09:{5 * n:02}:00Z", statistic: value} for n, value in enumerate(values)]
    return json.dumps({"Label": label, "Datapoints": points})


def test_metric_files_join_and_an_unfinished_period_gives_way(tmp_path):
    files = statistics("Invocations", "Sum", [4, 1]), statistics("Invocations", "Sum", [4, 2, 5])
    table = read(tmp_path, *files, statistics("Duration", "Sum", [40, 60, 50]), statistics("Errors", "Average", [0.5]))
    assert table[["Invocations", "Duration", "period_s"]].to_numpy().tolist() == [
        [4, 10, 300],
        [2, 30, 300],
        [5, 10, 300],
    ]
    assert "Errors" not in table
    assert "lacks the Sum of Errors" in notes(table)


def test_an_hourly_job_has_the_period_of_the_other_series_in_its_file(tmp_path):
    def series(name, *times):
        stamps = [f"2027-01-04T{time}:00+00:00" for time in times]
        return {"Label": f"{name} Invocations Sum", "Timestamps": stamps, "Values": [1] * len(times)}

    results = [series("job", "09:00", "10:00", "11:00"), series("api", "09:00", "09:01", "09:05")]
    table = read(tmp_path, json.dumps({"MetricDataResults": results}))
    assert set(table["period_s"]) == {60}
    assert "period" not in notes(table)


def test_unnamed_functions_metrics_are_not_mixed_up(tmp_path):
    with pytest.raises(InputError, match="different values of Invocations"):
        read(tmp_path, statistics("Invocations", "Sum", [4, 1]), statistics("Invocations", "Sum", [9, 1]))


def tail(streams, minutes, prefix="2027/01/04/[$LATEST]{} "):
    lines = (
        f"2027-01-04T09:{minute:02}:00.500000+00:00 {prefix.format(stream * 32)}" + REPORT.format(f"{stream}{minute}")
        for minute in minutes
        for stream in streams
    )
    return "\n".join(lines)


EARLY, NEXT, LATE = range(9), range(9, 18), range(40, 49)


@pytest.mark.parametrize(
    ("files", "functions"),
    [
        ({"orders.v2.log.gz": tail("a", EARLY)}, {"orders.v2": 9}),
        ({"api-1.log": tail("ab", EARLY), "api-2.log": tail("cd", EARLY)}, {"api-1": 18, "api-2": 18}),
        ({"cron.log": tail("a", EARLY), "hook.log": tail("b", EARLY)}, {"cron": 9, "hook": 9}),
        ({"day.log": tail("a", EARLY), "night.log": tail("b", LATE)}, {"day": 9, "night": 9}),
        ({"api.v1.log": tail("a", EARLY), "api.v2.log": tail("b", LATE)}, {"api.v1": 9, "api.v2": 9}),
        ({"a.log": tail("ab", EARLY), "b.log": tail("cd", EARLY), "c.log": tail("be", LATE)}, {"a": 36, "b": 18}),
        ({"api-2027-01-04.log": tail("a", EARLY), "api-2027-01-05.log": tail("b", LATE)}, {"api": 18}),
        ({"results.csv": tail("a", EARLY, ""), "results (1).csv": tail("b", LATE, "")}, {"results": 18}),
        ({"api-1.log": tail("ab", EARLY), "api-1 (1).log": tail("b", EARLY)}, {"api-1": 18}),
        ({"api-1.log": tail("ab", EARLY), "api-2.log": tail("b", EARLY)}, {"api": 18}),
        ({"monday.log": tail("a", EARLY), "tuesday.log": tail("b", LATE)}, {"function": 18}),
        ({"first.log": tail("a", EARLY, ""), "second.log": tail("a", NEXT, "")}, {"first": 18}),
        ({"short.log": tail("a", range(12), ""), "whole.log": tail("a", EARLY)}, {"short": 12}),
        ({f"{'a' * 32}.log": tail("a", EARLY), f"{'b' * 32}.log": tail("b", EARLY)}, {"function": 18}),
        ({"x/app.log": tail("a", EARLY), "y/app.log": tail("b", LATE)}, {"app": 9, "app_2": 9}),
    ],
    ids=lambda value: " ".join(value)[:40],
)
def test_a_log_that_names_no_function_takes_its_files_name(tmp_path, files, functions):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    table = read_logs(tmp_path)
    assert table["function"].value_counts().to_dict() == functions
    assert set(table.attrs["named_by_file"]) == set(functions) - {"function"}


def test_the_caller_can_name_a_files_function(tmp_path):
    files = {
        "a": tail("a", EARLY),
        "b": tail("b", EARLY),
        "m": statistics("Errors", "Sum", [4]),
        "x=a": tail("c", LATE),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    exports = read_exports([f"api={tmp_path / name}" for name in "abm"], tmp_path / "x=a")
    assert exports.invocations["function"].value_counts().to_dict() == {"api": 18, "x=a": 9}
    assert (set(exports.metrics.function), exports.invocations.attrs["named_by_file"]) == ({"api"}, ["x=a"])


def test_a_stream_that_was_warm_before_the_log_is_of_the_same_function(tmp_path):
    init = '{"time":"2027-01-04T09:00:00.1Z","type":"platform.initStart","record":{"functionName":"api"}}'
    table = read(tmp_path, f"2027-01-04T09:00:00.1Z 2027/01/04/[$LATEST]{'a' * 32} {init}\n" + tail("ab", EARLY))
    assert set(table.function) == {"api"}


def test_metrics_say_whether_their_times_had_a_zone():
    assert read_logs(SAMPLES / "console-metrics.csv").attrs["zoneless"]
    assert not read_logs(SAMPLES / "get-metric-data.json").attrs["zoneless"]


def pages(rows, matched, size=10_000):
    cells = [[{"field": "@requestId", "value": str(n)}, {"field": "@duration", "value": "3"}] for n in range(rows)]
    return [
        json.dumps(
            {"results": cells[at : at + size], "statistics": {"recordsMatched": matched}, "status": "Complete"}
            | ({"nextToken": str(at)} if at + size < rows else {})
        )
        for at in range(0, rows, size)
    ]


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        (lambda: ["\n".join(pages(25, 25, 10))], None),
        (lambda: pages(25, 25, 10), None),
        (lambda: pages(10_000, 10_000), None),
        (lambda: pages(25, 25, 10)[:2], "cut off at 20 of 25"),
        (lambda: pages(25, 25, 10)[:2] * 2, "cut off at 20 of 25"),
        (lambda: ["\n".join(pages(30, 45, 10))], "cut off at 30 of 45"),
        (lambda: ["@requestId,@duration\n" + "".join(f"{n},3\n" for n in range(100_000))], "probably cut off"),
        (lambda: ["@requestId,@duration\n" + "".join(f"{n},3\n" for n in range(12_345))], None),
        (lambda: ["| limit 2\n| @requestId | @duration |\n|---|---|\n| a | 3 |\n| b | 4 |\n"], "probably cut off"),
        (lambda: ["| limit 3\n| @requestId | @duration |\n|---|---|\n| a | 3 |\n| b | 4 |\n"], None),
    ],
)
def test_a_query_in_pages_is_cut_off_only_if_rows_are_missing(tmp_path, texts, said):
    found = notes(read(tmp_path, *texts()))
    assert said in found if said else "cut off" not in found


@pytest.mark.parametrize("record", ["initStart", "initReport"])
@pytest.mark.parametrize(("kind", "provisioned"), [("provisioned-concurrency", True), ("on-demand", False)])
def test_json_logs_show_provisioned_concurrency(tmp_path, record, kind, provisioned):
    metrics = {"durationMs": 5, "billedDurationMs": 5, "memorySizeMB": 128, "maxMemoryUsedMB": 60, "initDurationMs": 90}
    events = [
        ("00.100", record, {"initializationType": kind, "phase": "init"} | {"status": "success"}),
        ("00.195", "report", {"requestId": "a", "metrics": metrics, "status": "success"}),
    ]
    lines = (
        f"2027/01/04/[7]{'a' * 32} "
        + json.dumps({"time": f"2027-01-04T09:00:{time}Z", "type": f"platform.{name}", "record": fields})
        for time, name, fields in events
    )
    table = read(tmp_path, "\n".join(lines))
    assert table.start_kind.tolist() == ["preinitialised" if provisioned else "cold"]
    assert table.provisioned.fillna(False).tolist() == [provisioned]


def test_java_pays_nothing_for_snapstart(tmp_path):
    text = (SAMPLES / "json-format.txt").read_text()
    for runtime, charged in (("java:21", False), ("python:3.13", True)):
        items = set(diagnose(read(tmp_path, text.replace("java:21", runtime))).bill["item"])
        assert ("snapstart_restore" in items) == charged


def graph(*labels):
    return f"Full label,{','.join(labels)}\n2027/01/04 09:00:00{',3' * len(labels)}\n"


@pytest.mark.parametrize(
    "series",
    [
        "StateMachineArn:arn:aws:states:eu-west-1:123456789012:stateMachine:shop ExecutionsStarted",
        "TableName:shop ConsumedWriteCapacityUnits",
        "QueueName:shop NumberOfMessagesSent",
        "FunctionName:shop Invocations",
    ],
)
def test_a_series_is_named_after_its_dimension(tmp_path, series):
    result = {"Id": "m1", "Label": series, "Timestamps": ["2027-01-04T09:00:00Z"], "Values": [3]}
    for text in (graph(f"eu-west-1:AWS/Service {series} Sum 60"), json.dumps({"MetricDataResults": [result]})):
        assert read(tmp_path, text)[["function", series.split()[-1]]].to_numpy().tolist() == [["shop", 3]]


def test_a_graph_without_statistics_is_refused_and_other_series_share_a_note(tmp_path):
    with pytest.raises(InputError, match="'shop Throttles' does not end in a statistic and a period"):
        read(tmp_path, graph("shop Throttles"))
    table = read(tmp_path, graph("AWS/Lambda FunctionName:shop Errors Sum 60", "Success rate", "Cost"))
    (note,) = (note for note in table.attrs["notes"] if "left out" in note)
    assert "'Success rate'" in note
    assert "'Cost'" in note
