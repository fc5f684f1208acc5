import copy
import math
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import lambdalab as ll
from lambdalab.model.lint import warn_of_setup
from tests.engine.scenarios import scenarios

API = {"duration_s": 0.1, "traffic": {"kind": "poisson", "rate_per_s": 40}}

FORMAT_1 = """
format = 1
horizon_s = 3600

[account]
concurrency = 1000
scaling = { kind = "regional", burst = 1000, per_minute = 500 }

[platform]
preset = "2020"
idle_s = 600
lifetime_s = inf

[functions.api]
memory_mb = 1024
timeout_s = 30
init_s = 5
duration_s = { kind = "lognormal", median = 0.1, p99 = 0.4 }
error_rate = 2e-5
crash_rate = 0
reserved = 100
provisioned = 10
warm_at_start = 0
traffic = { kind = "poisson", rate_per_s = 40 }
trigger = { kind = "sync" }
"""


def scenario(**changes):
    return ll.Scenario(functions={"api": API | changes})


@pytest.mark.parametrize("spelt", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_means_what_python_does(tmp_path, spelt):
    (tmp_path / "api.toml").write_bytes(spelt(FORMAT_1))
    api = ll.Function(
        memory_mb=1024,
        timeout_s=30,
        init_s=5,
        duration_s=ll.LogNormal(median=0.1, p99=0.4),
        error_rate=2e-5,
        reserved=100,
        provisioned=10,
        traffic=ll.Poisson(rate_per_s=40),
    )
    assert ll.load_scenario(tmp_path / "api.toml") == ll.Scenario(
        functions={"api": api},
        account=ll.Account(scaling=ll.RegionalScaling()),
        platform=ll.Platform(preset="2020", idle_s=600, lifetime_s=math.inf),
    )


@given(scenarios())
def test_any_scenario_survives_a_file_and_a_pickle(tmp_path_factory, original):
    path = tmp_path_factory.mktemp("saved") / "scenario.toml"
    ll.save_scenario(original, path)
    assert ll.load_scenario(path) == original == pickle.loads(pickle.dumps(original))


@pytest.mark.parametrize(
    "retry",
    [
        ll.Retry.sdk("boto3-legacy"),
        ll.Retry.sdk("java-legacy", throttle_jitter=None),
        ll.Retry.sdk("java-legacy", jitter="decorrelated"),
        ll.Retry.sdk("java-legacy", jitter="none", throttle_jitter="equal"),
        ll.Retry.sdk("boto3-2026", attempts=9, timeout_s=None, quota=None),
        ll.Retry.sdk("js-v3", attempts=1),
        ll.Retry(attempts=3, cap_s=None),
    ],
)
def test_a_retry_policy_survives_a_file(tmp_path, retry):
    ll.save_scenario(scenario(trigger=ll.Sync(retry=retry)), tmp_path / "retry.toml")
    assert ll.load_scenario(tmp_path / "retry.toml").functions["api"].trigger.retry == retry


def test_a_saved_file_is_compact_and_keeps_awkward_text(tmp_path):
    steps = [ll.Step(name=f'"a", {i} = [\\', latency_s=1e-7) for i in range(9)]
    original = ll.Scenario(functions={'my "api"': API | {"steps": steps, "traffic": ll.Times(at_s=range(1000))}})
    ll.save_scenario(original, tmp_path / "api.toml")
    assert ll.load_scenario(tmp_path / "api.toml") == original
    assert len((tmp_path / "api.toml").read_text().splitlines()) < 70


def test_a_saved_trace_is_found_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "day.csv").write_text("arrival_s\n0.5\n0.7\n12\n")
    (tmp_path / "saved").mkdir()
    ll.save_scenario(scenario(traffic=ll.Trace(file="day.csv")), "saved/api.toml")
    assert str(tmp_path) not in (tmp_path / "saved/api.toml").read_text()
    assert ll.load_scenario("saved/api.toml").functions["api"].traffic.expected_requests(60) == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"traffic": {"kind": "poisson", "rate_per_s": -1}}, "traffic.rate_per_s: must be at least 0, not -1"),
        ({"traffic": {"kind": "poisson", "rate_per_s": math.nan}}, "traffic.rate_per_s: must be a finite number"),
        ({"traffic": {"kind": "poison"}}, "traffic.kind: unknown kind 'poison'; did you mean 'poisson'?"),
        ({"traffic": {"kind": "poisson"}}, "traffic.rate_per_s: is required"),
        ({"traffic": 40}, "traffic: needs a table with a kind"),
        ({"traffic": {"kind": "times", "at_s": [1, -2]}}, "traffic.at_s.1: must be at least 0"),
        ({"traffic": {"kind": "clumps", "rate_per_s": 1, "size": 0}}, "traffic.size: clumps must hold"),
        ({"duration_s": math.nan}, "duration_s: must be a number of at least 0, not nan"),
        ({"duration_s": math.inf}, "duration_s: must be a finite number"),
        ({"duration_s": "100ms"}, "duration_s: must be a number with no quotes or unit"),
        ({"duration_s": {"kind": "lognormal", "median": 2, "p99": 1}}, "duration_s.p99: 1 is below the median"),
        ({"provisoned": 1}, "provisoned: unknown key 'provisoned'; did you mean 'provisioned'?"),
        ({"timeout": 1}, "timeout: unknown key 'timeout'; did you mean 'timeout_s'?"),
        ({"provisioned": True}, "provisioned: is not a true-or-false setting"),
        ({"provisioned": 1.5}, "provisioned: must be a whole number"),
        ({"provisioned": 11, "reserved": 10}, "provisioned: 11 is above reserved, 10; lower it or raise reserved"),
        ({"provisioned": 1, "qualifier": "$LATEST"}, "provisioned: needs a published version or alias"),
        ({"provisioned": 1, "snapstart": {"restore_s": 1}}, "snapstart: AWS does not allow it with provisioned"),
        ({"reserved": 901}, "reserved: the functions set aside 901 of the account's 1,000"),
        ({"steps": [{"name": "db"}, {"name": "db"}]}, "steps: two are named 'db'"),
        ({"steps": ll.Step()}, "steps: must be a list, even of one"),
        ({"duration_s": 10**400}, "duration_s: must be a finite number"),
        ({"duration_s": {"kind": "empirical", "values": []}}, "duration_s.values: must hold at least 1, not []"),
        ({"trigger": {"kind": "async", "delivery_failure_rate": 0.1}}, "trigger.delivery_failure_rate: nothing is"),
        ({"memory_mb": 64}, "memory_mb: must be at least 128, not 64"),
        ({"trigger": {"kind": "sqs", "batch_size": 11}}, "trigger.batch_size: above 10, AWS needs a window"),
        ({"trigger": {"kind": "async", "max_retries": 3}}, "trigger.max_retries: must be at most 2, not 3"),
        ({"steps": [{"retry": {"preset": "boto3"}}]}, "steps.0.retry.preset: unknown preset 'boto3'; did you mean"),
    ],
)
def test_bad_input_gets_one_line_with_the_field_and_the_remedy(changes, message):
    with pytest.raises(ll.InputError, match="^" + re.escape(f"functions.api.{message}")) as error:
        scenario(**changes)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(("limit", "most"), [(1000, 900), (2000, 1900)])
def test_all_but_a_hundred_can_be_reserved(limit, most):
    assert ll.Scenario(functions={"api": API | {"reserved": most}}, account={"concurrency": limit}).unreserved() == 100


def test_arrivals_past_the_horizon_are_not_dropped_in_silence():
    with pytest.warns(ll.SetupWarning, match="api: 2 listed requests come at or after horizon_s"):
        warn_of_setup(scenario(traffic=ll.Times(at_s=[1, 3600, 4000])).replace({"horizon_s": 3600}))


def test_settings_go_by_name_and_a_year_needs_no_quotes():
    with pytest.raises(ll.InputError, match="as in rate_per_s="):
        ll.Poisson(40)
    assert ll.Platform(preset=2020).preset == "2020"


def test_a_jitter_that_is_asked_for_holds_after_throttles_too():
    assert ll.Retry.sdk("java-legacy", jitter="none").jitter_after(throttled=True) == "none"


def test_numpy_and_pandas_values_are_taken():
    made = scenario(provisioned=np.int64(3), init_s=np.float32(0.5), traffic=ll.Times(at_s=pd.Series([1, 2])))
    assert made == scenario(provisioned=3, init_s=0.5, traffic=ll.Times(at_s=[1, 2]))


def test_replace_reaches_any_field_and_checks_the_changes_together():
    base = scenario(reserved=5, steps=[ll.Step(name="read")])
    changed = base.replace(
        {"api.provisioned": 9, "api.reserved": 9, "api.steps.read.retry.attempts": 4, "platform.idle_s": 60}
    )
    api = changed.functions["api"]
    assert (api.provisioned, api.steps[0].retry.attempts, changed.platform.idle_s) == (9, 4, 60)
    assert base.functions["api"].provisioned == 0


def test_replace_can_change_a_preset():
    base = scenario(trigger=ll.Sync(retry=ll.Retry.sdk("js-v2")))
    assert base.replace({"api.trigger.retry.preset": "boto3-legacy"}).functions["api"].trigger.retry.attempts == 5


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("apy.reserved", "did you mean 'api'"),
        ("api.reservd", "did you mean 'reserved'"),
        ("reserved", "say which function, as in 'api.reserved'"),
        ("api.duration_s.median", "is 0.1, which has no 'median'"),
    ],
)
def test_replace_names_a_wrong_path(path, message):
    with pytest.raises(ll.InputError, match=message):
        scenario().replace({path: 1})


def test_a_spare_follows_an_idle_limit_that_is_given():
    assert ll.Platform(preset="2020", idle_s=600).lifecycle()[:2] == (600, None)
    assert ll.Platform(preset="2020", spare_idle_s=900).lifecycle()[:2] == (
        ll.Platform(preset="2020").lifecycle()[0],
        900,
    )


def test_nothing_in_a_scenario_can_be_changed():
    times, functions = np.array([1.0, 2.0]), {"api": API}
    functions["replay"] = ll.Function(duration_s=1, deploy_at_s=[5], traffic=ll.Times(at_s=times))
    scenario = ll.Scenario(functions=functions)
    before = scenario.settings()
    times[0] = functions["x"] = 3
    for twin in (scenario, pickle.loads(pickle.dumps(scenario)), copy.deepcopy(scenario), scenario.replace({})):
        for change in (
            'functions["x"] = 3',
            'del functions["api"]',
            "functions |= {}",
            "functions.update(x=3)",
            'functions.pop("api")',
            "functions.popitem()",
            'functions.setdefault("x")',
            "functions.clear()",
            'functions["replay"].deploy_at_s[0] = 1',
            'functions["replay"].traffic.at_s[0] = 1',
        ):
            with pytest.raises(TypeError):
                exec(change, {"functions": twin.functions})
        assert (twin, hash(twin), twin.settings()) == (scenario, hash(scenario), before)
    assert list(ll.Scenario(functions=scenario.functions | {"more": API}).functions) == ["api", "replay", "more"]


def test_replace_takes_settings_by_name():
    scenario = ll.Scenario(functions={"api": API})
    assert scenario.functions["api"].replace(memory_mb=512).memory_mb == 512
    assert scenario.replace({"api.reserved": 5}, horizon_s=9).horizon_s == 9


@pytest.mark.parametrize(
    ("slip", "answer"),
    [
        (lambda scenario: scenario.replace(memory_mb=512), "say which function, as in 'api.memory_mb'"),
        (lambda scenario: scenario.replace({("api", "memory_mb"): 512}), "dotted paths, as in"),
        (lambda scenario: scenario.replace({"api.reserved_concurrency": 5}), "did you mean 'reserved'?"),
        (lambda scenario: scenario.replace(reserved_concurrency=5), "did you mean 'reserved'? Put the function's name"),
        (lambda scenario: scenario.replace({"api.ReservedConcurrentExecutions": 5}), "did you mean 'reserved'?"),
        (lambda _: ll.Function(**API, provisioned_concurrency=5), "did you mean 'provisioned'?"),
        (lambda _: ll.LogNormal(median=0.1, p95=0.3), "median * (p95 / median) ** 1.41"),  # 2.326 / 1.645
        (lambda scenario: ll.sweep(scenario, {("api", "memory_mb"): [128]}), "with dots, as in 'api.memory_mb'"),
    ],
)
def test_natural_slips_get_the_remedy(slip, answer):
    with pytest.raises(ll.InputError, match=re.escape(answer)):
        slip(ll.Scenario(functions={"api": API}))


def test_an_account_that_others_have_filled_names_their_share():
    api = ll.Function(duration_s=0.1, reserved=20, traffic=ll.Poisson(rate_per_s=1))
    with pytest.raises(ll.InputError, match=r"account\.reserved_by_others: the functions set aside 920 of"):
        ll.Scenario(functions={"api": api}, account=ll.Account(reserved_by_others=900))
