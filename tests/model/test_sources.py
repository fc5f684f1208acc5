"""Several sources for one function, and the settings in front of a function."""

import pytest

import lambdalab as ll
from lambdalab.model.lint import warn_of_setup

ONE_A_SECOND = ll.Poisson(rate_per_s=1)


def shop(**parts):
    orders = ll.Source(trigger=ll.SQS(), steps=[ll.Step(latency_s=1)])
    admin = ll.Source(trigger=ll.Sync(gateway="http"), traffic=ONE_A_SECOND)
    guesses = ["timeout_s", "steps", "sources.orders.trigger.filter_share"]
    worker = ll.Function(duration_s=0.1, reserved=20, sources={"orders": orders, "admin": admin}, unknown=guesses)
    api = ll.Function(traffic=ONE_A_SECOND, steps=[ll.Step(sends="worker.orders")])
    return ll.Scenario(functions={"api": api, "worker": worker}, **parts)


def test_each_source_is_a_function_in_the_short_form():
    scenario = shop()
    assert list(scenario.sources()) == ["api", "worker.orders", "worker.admin"]
    assert scenario.entries() == ["api", "worker.admin"]
    orders = scenario.sources()["worker.orders"]
    assert (orders.trigger, orders.reserved, orders.duration_s, len(orders.steps)) == (ll.SQS(), 20, 0.1, 1)
    assert orders.unknown == ("timeout_s", "trigger.filter_share")


@pytest.mark.parametrize("key", ["trigger.batch_size", "steps.0.latency_s", "duration_s", "reserved"])
def test_the_path_of_a_key_sets_it(key):
    scenario = shop()
    changed = scenario.replace({scenario.path_of("worker.orders", key): 2})
    assert (
        changed.sources()["worker.orders"].settings()
        == scenario.sources()["worker.orders"].replace({key: 2}).settings()
    )


def test_a_function_that_is_called_by_its_own_name_is_a_source_too():
    steps = [ll.Step(sends="worker.orders"), ll.Step(calls="worker")]
    assert "worker" in shop().replace({"api.steps": steps}).sources()


def test_a_file_holds_sources(tmp_path):
    scenario = shop(apis={"shop": ll.Throttle(rate_per_s=5)}, start_hour_utc=12)
    ll.save_scenario(scenario, tmp_path / "shop.toml")
    assert ll.load_scenario(tmp_path / "shop.toml") == scenario


@pytest.mark.parametrize("name", [None, "worker", "worker.admin"])
def test_scaling_reaches_a_source_and_its_changes(name):
    change = ll.Change(at_s=60, set={"worker.sources.admin.traffic.rate_per_s": 5})
    scaled = shop(changes=[change]).scaled(3, name)
    assert [one.traffic.rate_per_s for one in scaled.versions("worker.admin")] == [3, 15]
    assert scaled.functions["api"].traffic.rate_per_s == (1 if name else 3)


@pytest.mark.parametrize("path", ["traffic", "worker.traffic", "worker.sources.admin.traffic"])
def test_a_change_multiplies_the_traffic_of_a_source(path):
    scenario = shop(changes=[ll.Change(at_s=60, set={path: 4})])
    assert [one.traffic.rate_per_s for one in scenario.versions("worker.admin")] == [1, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"api.steps.0.sends": "worker"}, "use one of its sources: worker.orders, worker.admin"),
        ({"api.steps.0.sends": "worker.order"}, "did you mean 'worker.orders'"),
        ({"api.steps": []}, "functions.worker.sources.orders.traffic: is required"),
        ({"worker.sources.admin.trigger.api": "shop"}, "sources.admin.trigger.api: add its throttle to apis"),
        ({"worker.sources.admin.trigger.authorizer": {"function": "worker.orders"}}, "whose trigger is sync"),
        ({"api.trigger.throttle": {"rate_per_s": 1}}, "throttle: there is no gateway"),
        ({"worker.sources.orders.trigger.high_throughput": True}, "is for a FIFO queue"),
        ({"worker.sources": {"a.b": {}}}, "cannot be a name"),
        ({"changes": [{"at_s": 1, "set": {"worker.sources.orders.steps": []}}]}, "sources.orders.steps: cannot change"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(ll.InputError, match=message):
        shop().replace(changes)


def test_every_source_needs_a_handler():
    ll.Function(sources={"a": ll.Source(duration_s=1)})
    with pytest.raises(ll.InputError, match="duration_s: is required"):
        ll.Function(sources={"a": ll.Source(duration_s=1), "b": ll.Source()})


def test_advice_names_its_source():
    with pytest.warns(ll.SetupWarning, match="sources.orders: visibility_timeout_s"):
        warn_of_setup(shop().replace({"worker.timeout_s": 60}))
