"""Logs and metrics together: stored exports with known answers, then made-up traffic exported in imperfect ways."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lambdalab as ll
from lambdalab.aws.prices import MONTH_S
from lambdalab.logs import read_exports
from lambdalab.logs.streams import ALL_FUNCTIONS
from lambdalab.observations.reconcile import observe, reconcile
from lambdalab.simulation.metrics import metrics_from

FAULTS = Path(__file__).with_name("faults")
MIDNIGHT_S, HOUR_S = 1_799_971_200.0, 3600
USD_PER_GB_S, USD_PER_REQUEST = 0.0000166667, 0.2e-6


def counts(*tables):
    return {name: one.invocations for name, one in reconcile(*tables).functions.items()}


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("errors-in-metrics", {"f": (86, 25)}),
        ("throttles-in-metrics", {"f": (6788, 0)}),
        ("partial-log", {"f": (2374, 0)}),
        ("one-stream-each", {"cron": (24, 0), "webhook": (30, 11)}),
        ("longer-names", {"shop-prod-checkout": (200, 10), "shop-prod-search": (100, 0)}),
        ("by-alias", {"checkout": (200, 10), "search": (100, 0)}),
        ("longer-metrics", {"checkout": (2500, 129)}),
    ],
)
def test_stored_exports_give_their_counts_everywhere(folder, expected):
    report = ll.diagnose(FAULTS / folder)
    data, (invocations, errors) = report.to_dict(), map(sum, zip(*expected.values(), strict=True))
    assert {name: (row["invocations"], row["errors"]) for name, row in data["functions"].items()} == expected
    assert (data["invocations"], data["errors"]) == (invocations, errors)
    assert sum(line["quantity"] for line in data["bill"] if line["item"] == "requests") == invocations
    assert ("errors", "problem") in [(one.kind, one.level) for one in report.findings] or not errors
    page = report.to_html()
    for title, total in (("Invocations", invocations), ("Errors", errors)):
        assert re.search(f'<b>{title}</b> <span class="soft">(.*?)<', page)[1] == (
            f"{total:,} in all" if total else "none"
        )


def test_throttled_requests_are_part_of_the_traffic():
    found = ll.fit(*read_exports(FAULTS / "throttles-in-metrics")[:2])
    function = found.functions["f"]
    assert function.traffic.expected_requests(found.horizon_s) / found.horizon_s == pytest.approx(10, rel=0.02)
    assert function.reserved == 2


def test_a_sampled_log_is_billed_in_full():
    data = ll.diagnose(FAULTS / "partial-log").to_dict()
    mean_s = 0.2 * np.exp((np.log(3) / 2.326) ** 2 / 2)  # its durations are lognormal: median 0.2 s, p99 0.6 s
    assert data["logged_invocations"] == 237
    assert sum(line["cost_usd"] for line in data["bill"] if line["item"] != "logs") == pytest.approx(
        2374 * (mean_s * USD_PER_GB_S + USD_PER_REQUEST), rel=0.03
    )


def test_three_calls_give_no_p99_month_or_all_clear(log):
    report = ll.diagnose(FAULTS / "three-calls")
    row = report.to_dict()["functions"]["f"]
    assert (row["duration_p99_ms"], round(row["duration_max_ms"], -2)) == (None, 3000)
    assert "99%" not in str(report)
    assert "longest of the others took 2.5 s" in report.findings[0].evidence
    healthy = ll.diagnose(log(3, every_s=1000))
    assert (healthy.verdict, healthy.bill["month_usd"].isna().all()) == ("Too few to judge: 3 invocations", True)
    assert ll.diagnose(log(100)).verdict == "Nothing here needs action"
    assert "cannot show errors" in ll.diagnose(log(outcome=None)).verdict


def test_a_month_is_priced_at_the_memory_size_that_runs_now():
    mean_s = 3 * np.exp((np.log(5 / 3) / 2.326) ** 2 / 2)  # at 0.1 a second, and now 4 GB
    month_usd = ll.diagnose(FAULTS / "late-memory-change", rest_of_day="same").bill["month_usd"].sum()
    assert month_usd == pytest.approx(0.1 * MONTH_S * (4 * mean_s * USD_PER_GB_S + USD_PER_REQUEST), rel=0.05)


@pytest.fixture
def calls(log):
    def make(name, seed, rate_per_s=0.3, hours=3, from_hour=0, duration_ms=100, **columns):
        rng = np.random.default_rng(seed)
        count = rng.poisson(rate_per_s * hours * HOUR_S)
        start_s = MIDNIGHT_S + HOUR_S * (from_hour + np.sort(rng.uniform(0, hours, count)))
        return log(
            count, function=name, start_s=start_s, duration_ms=duration_ms * rng.lognormal(0, 0.3, count), **columns
        )

    return make


def from_file(table, name):
    table = table.assign(function=name)
    table.attrs["named_by_file"] = [name]
    return table


def jittered(table):
    """CloudWatch's clock for a call is not quite the log's."""
    return metrics_from(table.assign(start_s=table["start_s"] + 0.05, end_s=table["end_s"] + 0.05))


EXPORTS = {
    "whole": lambda table: table,
    "cut off": lambda table: table[: len(table) // 3],
    "sampled": lambda table: table.sample(frac=0.3, random_state=0),
    "with a gap": lambda table: table.drop(table.index[len(table) // 4 : len(table) // 2]),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_a_file_is_of_the_function_whose_counts_it_has(calls, export):
    api, job = calls("api", 1, hours=6), calls("job", 2, hours=6, duration_ms=400)
    metrics = pd.concat(map(jittered, (api, job)))
    logs = [EXPORTS[export](api), EXPORTS[export](job)]
    found = reconcile(*(logs if export == "sampled" else map(from_file, logs, "ab")), metrics)
    assert {name: one.invocations for name, one in found.functions.items()} == {"api": len(api), "job": len(job)}
    assert found.functions["job"].calls.duration_ms.mean() > 350
    assert found.functions["api"].sampled == (export == "sampled")
    assert found.last_s - found.first_s == pytest.approx(6 * HOUR_S, abs=61)


def test_another_functions_metrics_are_not_a_logs_own():
    report = ll.diagnose(FAULTS / "other-functions-log", rest_of_day="same")
    assert set(report.functions) == {"checkout", "thumbnails"}
    assert report.bill["month_usd"].sum() == pytest.approx(9, abs=1)  # metrics alone give no price
    assert any("checkout=FILE" in note for note in report.notes)


@pytest.mark.parametrize("rate_per_s", [0.01, 0.1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_two_functions_are_never_merged_nor_their_clocks_moved(calls, rate_per_s, seed):
    api, twin = calls("api", seed, rate_per_s, hours=2), calls("twin", seed + 50, rate_per_s, hours=2)
    found = reconcile(api, metrics_from(twin))
    assert ({name: one.invocations for name, one in found.functions.items()}, found.notes) == (
        {"api": len(api), "twin": len(twin)},
        [],
    )
    assert counts(from_file(api, "a"), from_file(twin, "b"), metrics_from(twin)) == {"a": len(api), "twin": len(twin)}


@pytest.mark.parametrize("export", ["whole", "cut off", "with a gap", "schedule"])
@pytest.mark.parametrize("ahead_h", [1, -8, 5.5])
def test_metrics_in_local_time_are_refused_and_never_counted_twice(log, calls, export, ahead_h):
    cron = log(240, every_s=60, start_s=MIDNIGHT_S + 1 + 60.0 * np.arange(240))
    api, kept = (cron, cron) if export == "schedule" else (api := calls("api", 1), EXPORTS[export](api))
    utc = metrics_from(api)
    utc.attrs["zoneless"] = True
    assert counts(kept, utc) == {"api": len(api)}
    with pytest.raises(ll.InputError, match="time zone to UTC"):
        reconcile(kept, utc.assign(time_s=utc["time_s"] + ahead_h * HOUR_S))


def test_a_like_name_that_the_counts_do_not_confirm_is_asked_about(calls):
    api = calls("shop-api", 1, hours=1, rate_per_s=2)
    sample, metrics = api.sample(frac=0.02, random_state=0), metrics_from(api)
    with pytest.raises(ll.InputError, match="give it as shop-api=FILE"):
        reconcile(from_file(sample, "api"), metrics)
    assert counts(sample, metrics) == {"shop-api": len(api)}


def test_a_queues_metrics_are_a_functions_only_if_something_says_so():
    folder = FAULTS.parents[1] / "fitting" / "faults" / "quiet-queue"
    exports = folder / "logs", folder / "metrics.json"
    alone = observe(*exports)
    assert not alone.functions["shop-Payment-1A2B3C4D5E6F"].has("NumberOfMessagesSent")
    assert any("which function reads 'shop-PayQueue" in note for note in alone.notes)
    named = observe(*(f"shop-Payment-1A2B3C4D5E6F={path}" for path in exports))
    declared = observe(*exports, template=folder / "template.yaml")
    assert [one.has("NumberOfMessagesSent") for found in (named, declared) for one in found.functions.values()] == [
        True
    ] * 2
    assert list(declared.functions) == ["Payment"]


def test_metrics_across_functions_do_not_merge_their_logs(calls):
    api, job = calls("api", 1), calls("job", 2)
    with pytest.raises(ll.InputError, match="unnamed metrics"):
        reconcile(api, job, metrics_from(pd.concat([api, job]).assign(function="function")))


def test_aliases_add_up_unless_the_function_has_its_own_series(calls):
    api = calls("api", 1)
    aliases = [metrics_from(api[n::2].assign(function=name)) for n, name in enumerate(["api:live", "api:7"])]
    assert counts(*aliases) == counts(api, *aliases, metrics_from(api)) == {"api": len(api)}
    summed = reconcile(*aliases).metrics
    assert summed["Duration"].tolist() == pytest.approx(metrics_from(api)["Duration"].tolist())


def test_a_log_longer_than_its_metrics_adds_the_rest(calls):
    api = calls("api", 1, outcome="error")
    one = reconcile(api, metrics_from(api)[30:60]).functions["api"]
    assert (one.invocations, one.errors) == (len(api), len(api))


def month_of_requests(*tables, **options):
    bill = ll.diagnose(*tables, **options).bill
    return (bill[bill["item"] == "requests"].set_index("function")["month_usd"] / USD_PER_REQUEST).to_dict()


@pytest.mark.parametrize("days", [1, 2, 3])
def test_office_hours_are_not_taken_for_the_whole_day(calls, days):
    shifts = [calls("api", day, 0.1, 8, 9 + 24 * day, environment=f"day-{day}") for day in range(days)]
    for shift in shifts:
        shift.loc[0, "start_kind"] = "cold"
    assert month_of_requests(*shifts, rest_of_day="idle" if days == 1 else None)["api"] == pytest.approx(
        0.1 * MONTH_S / 3, rel=0.05
    )


def test_part_of_a_day_gives_both_ends(calls):
    low_usd, high_usd = ll.diagnose(calls("api", 1, hours=6, from_hour=9)).month_range_usd
    assert high_usd / low_usd == pytest.approx(4, rel=0.01)
    assert ll.diagnose(calls("api", 1, 0.02, hours=24)).month_range_usd is None


def test_a_load_test_has_the_same_range_whenever_it_starts():
    on_the_hour, later = (ll.diagnose(log) for log in sorted((FAULTS / "load-test-on-the-hour").iterdir()))
    assert on_the_hour.month_range_usd == pytest.approx(later.month_range_usd)
    assert on_the_hour.bill["month_usd"].isna().all()
    assert any("--rest-of-day" in note for note in on_the_hour.notes)
    assert re.search(r"s cost a month</dt>\s*<dd[^>]*>\$[\d.]+ to \$", on_the_hour.to_html())
    log = FAULTS / "load-test-on-the-hour" / "at1400.log.gz"
    ends_usd = [ll.diagnose(log, rest_of_day=rest).bill["month_usd"].sum() for rest in ("idle", "same")]
    assert ends_usd == pytest.approx(on_the_hour.month_range_usd)


def test_neither_a_hole_nor_a_longer_log_beside_it_thins_the_rate(calls):
    holed, short = EXPORTS["with a gap"](calls("holed", 1, hours=8)), calls("short", 2, 1, hours=1)
    assert month_of_requests(holed, short, rest_of_day="same") == pytest.approx(
        {"holed": 0.3 * MONTH_S, "short": MONTH_S}, rel=0.05
    )


def test_a_sample_with_no_metrics_has_no_month(calls):
    report = ll.diagnose(calls("api", 1, environments=30))
    assert report.bill["month_usd"].isna().all()
    assert any("only a sample" in note for note in report.notes)


def test_the_accounts_metrics_are_no_functions(calls):
    api, job = calls("api", 1, hours=1), calls("job", 2, hours=1)
    account = metrics_from(pd.concat([api, job]).assign(function=ALL_FUNCTIONS))
    assert counts(api, account) == counts(metrics_from(api), account) == {"api": len(api)}
    assert counts(api, job, account) == {"api": len(api), "job": len(job)}


def test_a_graph_with_no_dimension_is_the_accounts(tmp_path):
    (tmp_path / "m.csv").write_text("Full label,eu-west-1:AWS/Lambda Errors Sum 60\n2027/01/04 09:00:00,3\n")
    assert ll.read_logs(tmp_path / "m.csv")["function"].tolist() == [ALL_FUNCTIONS]


def test_a_nightly_batch_of_twenty_minutes_runs_once_a_day(calls):
    table = calls("job", 1, 1, hours=1 / 3, from_hour=2, environment="new")
    table.loc[0, "start_kind"] = "cold"
    assert month_of_requests(table, rest_of_day="idle")["job"] == pytest.approx(len(table) * 730 / 24, rel=0.01)
