"""With NUMBA_DISABLE_JIT=1 the engine's source runs as plain Python, and gives what the compiled engine gives."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lambdalab as ll
from lambdalab import engine
from lambdalab.engine import prefetching
from lambdalab.engine.build import build_run
from lambdalab.engine.calendar import calendar_queue
from lambdalab.engine.rules.requests import set_timer
from lambdalab.engine.state import as_source
from tests.engine.running import assert_plain_equals_compiled
from tests.engine.scenarios import TRIGGERS, scenarios

pytestmark = pytest.mark.filterwarnings("ignore::lambdalab.SetupWarning")


@pytest.mark.parametrize("trigger", TRIGGERS)
@settings(max_examples=6)
@given(data=st.data(), seed=st.integers(0, 999))
def test_plain_and_compiled_runs_are_equal(trigger, data, seed):
    assert_plain_equals_compiled(data.draw(scenarios(trigger, drain_s=130)), seed)


def test_a_plain_run_needs_no_numba_and_can_be_traced():
    code = """
import sys, lambdalab as ll
scenario, called = ll.Scenario(functions={"f": ll.Function(duration_s=1, traffic=ll.Burst(size=3))}), []
ll.simulate(scenario)
sys.settrace(lambda frame, *_: called.append(frame.f_code.co_name))
ll.simulate(scenario)
print(called.count("new_request"), "numba" in sys.modules)
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["3", "False"]


@pytest.mark.parametrize("plain", ["0", "1"])
@pytest.mark.parametrize("trigger", [ll.Sync(), ll.SQS()])
def test_an_unknown_kind_of_event_is_an_error(monkeypatch, plain, trigger):
    if plain == "1":
        monkeypatch.setenv("NUMBA_DISABLE_JIT", plain)
    function = ll.Function(duration_s=1, traffic=ll.Burst(size=1), trigger=trigger)
    run = build_run(ll.Scenario(functions={"f": function}), 0, 60.0, False, print)
    set_timer(as_source(run.sources["f"]), 99, 0.0, 5.0)
    with pytest.raises(RuntimeError, match="unknown kind of event"):
        engine.warm_up()(ctypes.addressof(run.world))


def test_the_coarse_wheel_keeps_order(monkeypatch):
    """Made small, so that plain Python reaches what takes tens of thousands of events in a real run."""
    for name, value in {"_MOST_SLOTS": 256 * 2, "_COARSE_SLOTS": 32}.items():
        monkeypatch.setattr(calendar_queue, name, value)
    monkeypatch.setattr(prefetching, "_EVENTS_IN_CACHE", 16)
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    traffic = ll.Ramp(at_s=[0, 6, 6, 9], rate_per_s=[400, 400, 2000, 2000])
    function = ll.Function(duration_s=ll.LogNormal(median=0.3, p99=9), timeout_s=30, traffic=traffic)
    scenario = ll.Scenario(functions={"f": function}, horizon_s=9, account=ll.Account(concurrency=5000))
    tally = ll.simulate(scenario, record=True).tallies["f"]
    assert len(tally.invocations["end_s"]) == tally.totals["requests"] - sum(tally.throttles.values()) > 7000
    assert (np.diff(tally.invocations["end_s"]) >= 0).all()


def test_prefetching_among_many_functions_changes_no_result(monkeypatch):
    """Plain Python follows the same pointers as compiled code, and a null one is an error there."""
    shop = ll.load_scenario(ll.example("shop.toml")).replace({"horizon_s": 60, "api.traffic.rate_per_s": 20})
    shop = shop.replace({"changes": [ll.Change(at_s=at_s, set={"db.workers": at_s}) for at_s in range(40, 60)]})
    expected = ll.simulate(shop).totals()
    monkeypatch.setattr(prefetching, "_SOURCES_IN_CACHE", 0)
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    assert ll.simulate(shop).totals() == expected
