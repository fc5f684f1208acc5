import runpy

import pandas as pd
import pytest

from lambdalab import InputError
from lambdalab.local import Environment, demos, probe, tmp_outlook


def test_each_environment_counts_for_itself_until_a_reset():
    with Environment(demos.COUNTER) as first, Environment(demos.COUNTER) as second:
        counts = [environment.invoke().response["count"] for environment in (first, first, second, first)]
        first.invoke({"crash": True})
        counts += [environment.invoke().response["count"] for environment in (first, second)]
    assert counts == [1, 2, 1, 3, 1, 2]


@pytest.mark.parametrize(("demo", "total"), [(demos.STATE_BUG, 50), (demos.STATE_FIXED, 100)], ids=["bug", "fixed"])
def test_the_state_bug_passes_its_unit_test(demo, total):
    handler = runpy.run_path(demo.replace(".handler", ".py"))["handler"]
    assert handler({"price": 100}, None) == {"total": 100}
    assert handler({"price": 100, "discount": 0.5}, None) == {"total": 50}
    with Environment(demo) as environment:
        environment.invoke({"price": 100, "discount": 0.5})
        assert environment.invoke({"price": 100}).response == {"total": total}


def test_unjoined_work_wakes_in_the_next_invocation():
    with Environment(demos.UNJOINED, timeout_s=60) as environment:
        assert environment.invoke({"order": "A"}).output == ()
        assert "receipt sent for order A" in environment.invoke({"order": "B", "work_s": 1}).output
    with Environment(demos.JOINED, timeout_s=60) as environment:
        assert environment.invoke({"order": "A"}).output == ("receipt sent for order A",)


def test_early_init_is_awaited_by_the_first_call():
    with Environment(demos.EARLY_INIT, timeout_s=60) as environment:
        first, second = environment.invoke(), environment.invoke()
    assert first.response == second.response == {"rate": 0.2}
    assert (first.output, second.output) == (("waiting for init",), ("ready",))


def test_the_node_guard_races_with_init_and_its_cure_does_not():
    (finding,) = probe(demos.NODE_GUARD, timeout_s=60).findings
    assert finding.kind == "init-race"
    assert "`rate` is null. Once the work has ended, it is 0.2" in finding.evidence
    assert probe(demos.NODE_GUARD_FIXED, timeout_s=60).findings == []


def test_import_times():
    table = demos.import_times(["json", "numpy"], repeats=1).set_index("module")
    assert table.loc["json", "size_mb"] == 0 < table.loc["numpy", "size_mb"]
    assert table.loc["json", "memory_used_mb"] < table.loc["numpy", "memory_used_mb"]
    with pytest.raises(InputError, match="cannot import not_installed"):
        demos.import_times(["not_installed"])


@pytest.mark.parametrize(
    ("faulty", "healthy", "event", "kind"),
    [
        ("STATE_BUG", "STATE_FIXED", {"price": 100, "discount": 0.5}, "state"),
        ("STALE_ID", "STALE_ID_FIXED", {"order": "A"}, "stale-request-id"),
        ("TMP_LEAK", "TMP_FIXED", {}, "tmp-growth"),
        ("MEMORY_LEAK", "MEMORY_FIXED", {}, "memory-growth"),
        ("UNJOINED", "EARLY_INIT", {"order": "A"}, "background-work"),
    ],
)
def test_the_probe_tells_each_fault_from_its_cure(faulty, healthy, event, kind):
    assert probe(getattr(demos, faulty), event, timeout_s=60).kinds == [kind]
    assert probe(getattr(demos, healthy), event, timeout_s=60).kinds == []


def test_a_browser_that_leaves_129_mb_fills_a_gigabyte_in_seven_calls():
    """As reported in https://github.com/Sparticuz/chromium/issues/231: 818 MB used, then 947 MB, with 79 MB left."""
    tmp_mb = 947 + 79
    with Environment(demos.TMP_LEAK, tmp_mb=tmp_mb) as environment:
        outcomes = [environment.invoke().outcome for _ in range(10)]
        environment.reset()
        assert environment.invoke().outcome == "error"
    assert outcomes == ["success"] * 7 + ["error"] * 3
    (finding,) = probe(demos.TMP_LEAK, tmp_mb=tmp_mb).findings
    assert finding.figures["invocations_until_failure"] == 7
    assert tmp_outlook(129, environment.invocations(), tmp_mb) == (7, 4 / 11, 11 * 129)
    assert tmp_outlook(129, 1000, tmp_mb=10_240) == (79, 0.921, 129_000)  # the largest /tmp only postpones it
    assert tmp_outlook(129, 1, tmp_mb).failed_share == 0  # a test with long pauses never sees it


def test_the_outlook_weighs_environments_by_their_traffic():
    table = pd.DataFrame({"function": "f", "environment": ["busy"] * 9 + ["spare"]})
    assert tmp_outlook(100, table).failed_share == 0.4
    with pytest.raises(InputError, match="needs its environment"):
        tmp_outlook(100, table.assign(environment=None))


def test_sources():
    assert demos.source(demos.STATE_BUG)._repr_markdown_().startswith("```python\nDEFAULTS")
    assert "if (!promise) await promise" in demos.source(demos.NODE_GUARD)
    with pytest.raises(InputError, match="not a demonstration"):
        demos.source("other.handler")
