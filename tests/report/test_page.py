import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lambdalab as ll
from lambdalab.aws.invocations import OUTCOMES, START_KINDS
from lambdalab.examples import chapter
from lambdalab.io.tables import INVOCATION_COLUMNS, metrics_table
from lambdalab.report.chapters import SUMMARIES
from lambdalab.report.charts import HEIGHT, Series, chart
from lambdalab.report.dashboard import Dashboard
from lambdalab.report.periods import MOST_PERIODS, Axis, from_metrics
from lambdalab.support.finding import CHAPTERS

MARKUP = '<img src="x"><b>`bold`</b>{{ 7 * 7 }}\x1b[2J'


def headlines(board):
    return {one.title: one.headline for one in board.charts}


def no_metrics():
    return metrics_table({"function": [], "time_s": [], "period_s": []})


@pytest.fixture(scope="module")
def awkward(log):
    versions = [MARKUP] * 1000 + ["2"] * 1000
    first = log(function=MARKUP, version=versions, request_id=MARKUP, outcome="error")
    return ll.diagnose(pd.concat([first, log(function="x" * 64, memory_mb=2048)]))


def test_names_stay_text(awkward):
    page = awkward.to_html()
    assert "<img" not in page
    assert "&lt;img" in page
    assert "{{ 7 * 7 }}" in page
    assert "\x1b" not in str(awkward)


def test_application_messages_are_not_copied(tmp_path):
    (tmp_path / "api.log").write_text(
        "START RequestId: 1f Version: 3\n[ERROR] KeyError: 'swordfish'\nTraceback (most recent call last):\n"
        "REPORT RequestId: 1f\tDuration: 2.00 ms\tBilled Duration: 2 ms\tMemory Size: 128 MB\tMax Memory Used: 9 MB\n"
        "REPORT RequestId: 2f swordfish\n"
    )
    report = ll.diagnose(tmp_path)
    assert report.functions["api"]["errors"] == 1
    assert "swordfish" not in report.to_html() + str(report) + str(report.to_dict())


def test_findings_come_first_then_the_dashboard_then_the_bill(awkward):
    assert re.findall(r'<h2 id="(\w+)"', awkward.to_html()) == ["findings", "dashboard", "bill", "notes"]


def test_the_dashboard_per_function_per_version_and_across_functions(log):
    failing = log(100, version=["1"] * 50 + ["2"] * 50, outcome=["success"] * 90 + ["error"] * 10)
    staggered = log(100, function="other", start_s=1.8e9 + 1 + np.arange(100) * 2.0)
    dashboard = Dashboard(
        pd.concat([failing, staggered]).astype({"function": "category", "version": "category"}), no_metrics(), True, {}
    )
    overall = headlines(dashboard.across_functions())
    assert (overall["Invocations"], overall["Success rate"]) == ("200 in all", "95% overall")
    assert overall["Concurrency"].startswith("peak 1 ")  # their peaks never coincide
    assert headlines(dashboard.of_function("api"))["Success rate"] == "90% overall"
    versions = dashboard.of_versions("api", ["1", "2"])
    assert [headlines(board)["Errors"] for board in versions.values()] == ["none", "10 in all"]
    assert "Throttles" in dashboard.of_function("api").missing


def test_longer_periods_combine_each_metric_by_its_own_statistic():
    columns = {"Invocations": [1, 3], "Duration": [100, 200], "ConcurrentExecutions": [5, 2], "Errors": [np.nan] * 2}
    table = metrics_table({"function": "api", "time_s": [0, 60], "period_s": 60, **columns})
    combined = from_metrics(table, Axis(0, 300, 1, False))["api"]
    assert {name: list(values) for name, values in combined.items()} == {
        "Invocations": [4],
        "Duration": [175],
        "ConcurrentExecutions": [5],
    }


@pytest.mark.parametrize("span_s", [0, 59, 3600, 86_400 * 400])
@pytest.mark.parametrize("finest_s", [0.1, 1, 7, 300])
def test_the_axis_is_short_and_never_splits_a_period(span_s, finest_s):
    axis = Axis.covering(1.8e9, 1.8e9 + span_s, finest_s, True)
    assert axis.periods <= MOST_PERIODS + 2
    assert axis.period_s / finest_s == pytest.approx(round(axis.period_s / finest_s))
    assert axis.start_s <= 1.8e9 <= 1.8e9 + span_s < axis.start_s + axis.periods * axis.period_s


def test_a_line_breaks_where_there_is_no_value():
    drawn = chart("", "", [Series("", "warm", np.array([10, 10, np.nan, 5, 0]))], str)
    assert drawn.shapes[0].path == f"M0 0H2M3 {HEIGHT // 2}H4V{HEIGHT}H5"
    assert drawn.ticks == ("10.0", "5.0", "0.0")


def test_a_lone_value_among_many_periods_gets_a_dot():
    values = np.where(np.arange(100) == 7, 10, np.nan)
    assert chart("", "", [Series("", "warm", values)], str).shapes[0].points == "M7.5 0h0"


def test_each_function_in_a_shared_finding_has_its_own_numbers(log):
    tables = [
        log(100, function=name, outcome=["error"] * n + ["success"] * (100 - n)) for name, n in (("a", 5), ("b", 40))
    ]
    heading = re.search("<summary>.*?</summary>", ll.diagnose(*tables).to_html(), re.DOTALL)[0]
    assert re.sub(r"(<.*?>|\s)+", " ", heading) == " problem b 40% of invocations failed a: 5% of invocations failed "


@pytest.mark.parametrize("name", CHAPTERS)
def test_every_chapter_that_a_finding_can_cite_comes_with_the_package(name):
    assert (chapter(name).name, name in SUMMARIES) == (f"{name}.ipynb", True)


def test_a_tried_fix_is_shown_as_a_setting():
    api = ll.Function(duration_s=1, reserved=2, traffic=ll.Burst(size=10))
    report = ll.diagnose(ll.Scenario(functions={"api": api}, horizon_s=10))
    assert report.set == {"api.reserved": 12}
    assert "      [functions.api]\n      reserved = 12\n" in str(report)
    assert "<pre><code>[functions.api]\nreserved = 12</code></pre>" in report.to_html()


def test_many_functions_stay_readable(log):
    report = ll.diagnose(pd.concat(log(20, function=f"f{n:03}", outcome="error") for n in range(60)))
    page = report.to_html()
    assert len(report.findings) == 60
    assert len(str(report).splitlines()) < 40
    assert page.count('class="card finding') == 1
    assert all(name in page for name in report.functions)


@given(
    st.sets(st.sampled_from(list(INVOCATION_COLUMNS))),
    st.sampled_from([0.5, 1]),
    st.sampled_from([1, 150]),
    st.integers(0, 99),
)
def test_whatever_is_missing_there_is_a_report(log, unknown, share, count, seed):
    rng = np.random.default_rng(seed)
    table = log(
        count,
        every_s=60,
        start_kind=rng.choice(START_KINDS, count),
        outcome=rng.choice(OUTCOMES[: 1 + seed % 5], count),
        provisioned=rng.random(count) < 0.5,
        request_id=rng.integers(100, size=count).astype(str),
        init_ms=rng.uniform(0, 12_000, count),
        memory_mb=2048,
        memory_used_mb=50 + np.arange(count) * (seed % 2),
    )
    for name in sorted(unknown):
        table[name] = table[name].mask(rng.random(count) < share)
    report = ll.diagnose(table)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["invocations"] == count
    assert not re.search(r"\b(nan|inf|None)\b", report.to_html() + str(report))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser(awkward):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 360, "height": 700}, color_scheme="dark"
        )
        noise = []
        page.on("request", noise.append)
        page.on("console", noise.append)
        page.set_content(awkward.to_html())
        page.evaluate("document.querySelectorAll('details').forEach(folded => folded.open = true)")
        assert noise == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.evaluate("document.querySelector('.wide').scrollLeft = 999")
        assert page.evaluate("document.querySelector('.wide').scrollLeft") > 100
        assert 0 < page.locator(".wide tbody th").first.bounding_box()["x"] < 30
        edge = "getBoundingClientRect()"
        overlap = f"a => a.nextSibling && a.{edge}.right > a.nextSibling.{edge}.left - 4"
        assert not page.evaluate(f"[...document.querySelectorAll('.x span')].some({overlap})")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 21, 26)"

        page.set_viewport_size({"width": 800, "height": 700})
        figures = page.locator(".tiles dd")
        figures.last.evaluate("figure => figure.textContent = '$123,456.78'")
        assert figures.last.bounding_box()["height"] < 40  # one line

        notebook = page.context.browser.new_page()
        notebook.set_content(awkward._repr_html_())
        frame = notebook.frame_locator("iframe")
        frame.get_by_role("link", name="Bill").click()
        assert frame.locator("h2:target").inner_text() == "Bill"
        frame.get_by_role("link", name="Retry maths").first.click()
        assert "lambdalab examples --chapter retry-maths" in frame.locator("section:target").inner_text()
