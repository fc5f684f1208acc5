"""An application that cannot work is refused quickly and by name, and every new key can be replaced and scaled."""

import pytest

import lambdalab as ll
from lambdalab.model.application import loops
from lambdalab.model.lint import warn_of_setup
from lambdalab.scenario_file.load_save import files_in

TRAFFIC = {"kind": "poisson", "rate_per_s": 10}
WORKER = {"duration_s": 0.1, "trigger": {"kind": "sqs", "max_receive_count": 2}}


def application(*steps, worker=WORKER, **parts):
    api = {"traffic": TRAFFIC, "steps": steps or [{"sends": "worker"}, {"uses": "db", "name": "read"}]}
    return ll.Scenario(functions={"api": api, "worker": worker}, dependencies={"db": {"workers": 4}}, **parts)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([{"sends": "wroker"}], r"api\.steps\.0\.sends: unknown function 'wroker'; did you mean 'worker'"),
        ([{"sends": "worker"}, {"uses": "bd"}], r"steps\.1\.uses: unknown dependency 'bd'"),
        ([{"calls": "db"}], "'db' is not a function; reach it with uses"),
        ([{"calls": "worker"}], "the trigger of 'worker' is sqs; use sends"),
        ([{"sends": "api"}], "the trigger of 'api' is sync; use calls"),
        ([{"uses": "db"}], r"worker\.traffic: is required, since nothing feeds 'worker'"),
        ([{"sends": "worker", "uses": "db"}], "uses: a step does one thing"),
        ([{"sends": "worker", "count": 1e7}], "count: a fan-out may be at most"),
    ],
)
def test_bad_wiring_is_refused(steps, message):
    with pytest.raises(ll.InputError, match=message):
        application(*steps)


def test_a_loop_cannot_feed_itself():
    with pytest.raises(ll.InputError, match="nothing feeds 'worker'"):
        application({"uses": "db"}, worker=WORKER | {"steps": [{"sends": "worker"}]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"set": {"api.memory_mb": 256}}, r"changes\.0\.set: api\.memory_mb: cannot change during a run"),
        ({"set": {"worker.trigger.fifo_groups": 2}}, r"worker\.trigger\.fifo_groups: cannot change"),
        ({"set": {"worker.trigger": {"kind": "async"}}}, r"worker\.trigger\.kind: cannot change"),
        ({"set": {"api.steps.0.sends": "api"}}, r"api\.steps\.0\.sends: cannot change"),
        ({"set": {"api.steps": []}}, r"api\.steps: cannot change"),
        ({"set": {"db.proxy": {}}}, r"dependencies\.db\.proxy: cannot change"),
        ({"set": {"platform.idle_s": 5}}, r"platform\.idle_s: cannot change"),
        ({"set": {"horizon_s": 5}}, "horizon_s: cannot change"),
        ({"set": {"api.timout_s": 5}}, "did you mean 'timeout_s'"),
        ({"set": {"dependencies.bd.workers": 5}}, r"dependencies\.bd: unknown"),
        ({"set": {"api.error_rate": 2}}, r"api\.error_rate: must be at most 1"),
        ({"set": {"api.reserved": 950}}, r"changes: at 5 s, functions\.api\.reserved"),
        ({"set": {"api.error_rate": 1}, "until_s": 2}, "until_s: 2 is before at_s"),
        ({"redrive": "api"}, "'api' has no dead-letter queue"),
        ({"redrive": "wroker"}, "did you mean 'worker'"),
        ({}, "a change needs settings"),
    ],
)
def test_a_bad_change_is_refused(change, message):
    with pytest.raises(ll.InputError, match=message):
        application(changes=[{"at_s": 5} | change])


def test_changes_at_one_time_need_only_fit_together():
    changes = [{"at_s": 5, "set": {"api.reserved": 950}}, {"at_s": 5, "set": {"account.concurrency": 2000}}]
    assert len(application(changes=changes).timeline()) == 2


@pytest.mark.parametrize(
    "worker",
    [
        {"steps": [{"sends": "worker", "count": 2}]},
        {"steps": [{"sends": "worker", "count": 10}]},
        {"steps": [{"sends": "worker", "count": 1.1}], "recursion": "allow"},
        {"steps": [{"sends": "worker"}], "recursion": "allow", "duration_s": 0},
    ],
)
def test_a_fan_out_that_explodes_is_refused_before_the_run(worker):
    with pytest.raises(ll.InputError, match=r"worker: (the fan-out explodes|is in a loop that Lambda does not stop)"):
        ll.simulate(application(worker=WORKER | worker, horizon_s=60))


def test_a_loop_that_doubles_is_run_if_it_is_small():
    worker = {
        "duration_s": 0.01,
        "traffic": ll.Burst(size=1),
        "trigger": ll.Async(),
        "steps": [{"sends": "f", "count": 2}],
    }
    summary = ll.simulate(ll.Scenario(functions={"f": worker})).summary().loc["f"]
    assert (summary.invocations, summary.recursion_drops) == (2**16 - 1, 2**16)


def test_loops_are_the_strongly_connected_components():
    graph = {"a": ["b"], "b": ["c", "d"], "c": ["b"], "d": ["e"], "e": ["e", "f"], "f": []}
    assert sorted(loops(graph)) == [["b", "c"], ["e"]]


def test_every_new_key_has_a_path():
    scenario = application(changes=[{"name": "slow", "at_s": 5, "set": {"db.latency_s": 2}}]).replace(
        {
            "db.connections": 9,
            "dependencies.db.proxy": True,
            "api.steps.read.count": 3,
            "api.provisioned": {"kind": "tracking", "max": 9},
            "api.provisioned.target": 0.5,
            "changes.slow.until_s": 9,
            "changes.0.set.db.latency_s": 7,
        }
    )
    assert scenario.dependencies["db"] == ll.Dependency(workers=4, connections=9, proxy=ll.Proxy())
    assert scenario.functions["api"].provisioned == ll.Tracking(target=0.5, max=9)
    assert [(at_s, db.latency_s) for at_s, _, db in scenario.timeline()] == [(5, 7), (9, 0)]


def test_scaling_reaches_the_traffic_that_changes_set():
    changes = [
        {"at_s": 5, "set": {"api.traffic.rate_per_s": 30, "api.error_rate": 0.1}},
        {"at_s": 9, "set": {"api.traffic": {"kind": "burst", "size": 4, "at_s": 9}}},
    ]
    scaled = application(changes=changes).scaled(2)
    expected = [ll.Poisson(rate_per_s=20), ll.Poisson(rate_per_s=60), ll.Burst(size=8, at_s=9)]
    assert [one.traffic for one in scaled.versions("api")] == expected
    assert scaled.functions["worker"] == application().functions["worker"]


def test_a_path_needs_no_quotes_in_a_file_and_a_lifted_limit_is_saved(tmp_path):
    scenario = application(changes=[{"at_s": 5, "set": {"db.workers": None, "worker.trigger.enabled": False}}])
    ll.save_scenario(scenario, path := tmp_path / "app.toml")
    assert ll.load_scenario(path) == scenario
    path.write_text(path.read_text().replace('"db.workers"', "db.workers"))
    assert ll.load_scenario(path).phases("dependencies.db")[1].settings.workers is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"provisioned": {"kind": "schedule", "at_hour": [8], "count": [5, 0]}},
            r"provisioned\.count: give one for each",
        ),
        ({"provisioned": {"kind": "tracking", "max": 9}, "reserved": 5}, "provisioned: 9 is above reserved"),
        ({"provisioned": -1}, "provisioned: must be at least 0"),
        ({"provisioned": "many"}, "provisioned: must be a whole number"),
        ({"trigger": {"kind": "stream", "keys": [0, 0]}}, r"trigger\.keys: weights must"),
        ({"trigger": {"kind": "sqs", "fifo_groups": 0}}, r"trigger\.fifo_groups: must be a whole number"),
        ({"trigger": {"kind": "sync", "gateway": "http", "gateway_timeout_s": 60}}, "allows at most 30"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ll.InputError, match=message):
        ll.Function(duration_s=1, **settings)


def test_a_schedule_makes_the_default_run_a_day_long():
    assert application().replace({"api.provisioned": ll.Schedule(at_hour=[8, 20], count=[5, 0])}).horizon_s == 86_400


def test_a_streams_keys_do_not_make_it_look_like_a_dictionary():
    assert list(files_in(application(worker={"duration_s": 1, "trigger": ll.Stream(keys=3)}))) == []


def rates(scenario, name="api"):
    return [one.traffic.rate_per_s for one in scenario.versions(name)]


@pytest.mark.parametrize(("path", "worker_rates"), [("traffic", [1, 3, 1]), ("api.traffic", [1])])
def test_a_number_for_traffic_multiplies_it_for_a_while(path, worker_rates):
    worker = WORKER | {"traffic": ll.Poisson(rate_per_s=1)}
    scenario = application(worker=worker, changes=[{"at_s": 20, "until_s": 40, "set": {path: 3}}])
    assert (rates(scenario), rates(scenario, "worker")) == ([10, 30, 10], worker_rates)
    assert rates(scenario.scaled(2)) == [20, 60, 20]


@pytest.mark.parametrize(("values", "message"), [({"worker.traffic": 2}, "no traffic"), ({"traffic": -1}, "traffic")])
def test_a_multiple_that_means_nothing_is_refused(values, message):
    with pytest.raises(ll.InputError, match=f"changes.0.set: .*{message}"):
        application(changes=[{"at_s": 20, "set": values}])


def test_changes_of_traffic_that_begin_together_are_each_scaled():
    changes = [
        {"at_s": 10, "until_s": until_s, "set": {"api.traffic.rate_per_s": rate}}
        for until_s, rate in [(60, 5), (20, 2)]
    ]
    assert rates(application(changes=changes).scaled(3)) == [30, 6, 15, 30]


@pytest.mark.parametrize(
    ("at_s", "until_s", "horizon_s"),
    [(600, 3600, 3600), (3000, 4000, 7200), (3600, None, 7200), (7200, 8000, 10_800), (0, 1e9, 86_400)],
)
def test_with_no_horizon_a_run_covers_its_changes(at_s, until_s, horizon_s):
    assert application(changes=[{"at_s": at_s, "until_s": until_s, "set": {"db.workers": 1}}]).horizon_s == horizon_s


@pytest.mark.parametrize(
    ("at_s", "values", "message"),
    [
        (100, {"api.traffic.rate_per_s": 1}, "after the traffic has stopped"),
        (20, {"api.traffic": ll.Burst(size=100)}, "all come before its at_s, 20"),
    ],
)
def test_a_change_that_can_do_nothing_gives_a_warning(at_s, values, message):
    with pytest.warns(ll.SetupWarning, match=message):
        warn_of_setup(application(horizon_s=100, changes=[{"at_s": at_s, "set": values}]))


def test_a_change_after_the_traffic_gives_a_warning_only_if_nothing_can_be_waiting():
    late = {"horizon_s": 100, "changes": [{"at_s": 200, "set": {"worker.error_rate": 1}}]}
    warn_of_setup(application(**late))
    with pytest.warns(ll.SetupWarning, match="after the traffic has stopped"):
        warn_of_setup(application({"calls": "worker"}, worker={"duration_s": 1}, **late))


def test_retries_on_the_trigger_of_a_function_that_only_steps_call_give_a_warning():
    worker = {"duration_s": 1, "trigger": ll.Sync(retry=ll.Retry(attempts=3))}
    with pytest.warns(ll.SetupWarning, match="put it on the calling step"):
        warn_of_setup(application({"calls": "worker"}, worker=worker))


def test_a_copy_with_other_functions_cannot_be_changed_in_place():
    scenario = application()
    with pytest.raises(TypeError, match="cannot be changed"):
        scenario.model_copy(update={"functions": dict(scenario.functions)}).functions.clear()
