"""What a scenario may say of DynamoDB tables."""

import re

import pytest

import lambdalab as ll
from lambdalab.model.application import links
from lambdalab.model.lint import warn_of_setup


def shop(step, table=None, **more):
    api = ll.Function(traffic=ll.Poisson(rate_per_s=1), steps=[{"uses": "Orders", **step}])
    functions = {"api": api, **more.pop("functions", {})}
    return ll.Scenario(functions=functions, dependencies={"Orders": {"table": table or {}}}, **more)


def reader(table="Orders", **trigger):
    return {"audit": ll.Function(duration_s=0.1, trigger=ll.Stream(table=table, **trigger))}


def test_units_that_are_not_stated_are_unknown():
    scenario = shop({})
    with pytest.warns(ll.SetupWarning, match="api.steps.0.write_units: is unknown"):
        warn_of_setup(scenario)
    (path,) = scenario.unknown_units()
    assert scenario.replace({path: 1}).unknown_units() == []
    assert shop({"read_units": 0.5}).unknown_units() == []


def test_a_write_feeds_the_readers_of_the_stream_and_a_read_does_not():
    scenario = shop({"write_units": 1}, functions=reader())
    assert [(link.kind, link.target) for link in links(scenario.functions)] == [
        ("uses", "Orders"),
        ("streams", "audit"),
    ]
    with pytest.raises(ll.InputError, match="nothing feeds 'audit'"):
        shop({"read_units": 1}, functions=reader())


@pytest.mark.parametrize(("trigger", "poll_s"), [({}, 0.25), ({"poll_s": 1}, 1)])
def test_is_saved_whole(trigger, poll_s, tmp_path):
    scenario = shop({"write_units": 2}, functions=reader(**trigger), region="eu-central-1")
    ll.save_scenario(scenario, tmp_path / "shop.toml")
    assert ll.load_scenario(tmp_path / "shop.toml") == scenario
    assert scenario.functions["audit"].trigger.poll_s == poll_s


def changed(path, value):
    return shop({"write_units": 1}, changes=[ll.Change(at_s=1, set={path: value})])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: shop({"read_units": 1}, {"write_units": 5}), "Orders.table.read_units: is required"),
        (lambda: shop({"uses": None, "write_units": 1}), "api.steps.0.write_units: needs `uses`"),
        (lambda: shop({"write_units": 1}, functions=reader("Order")), "did you mean 'Orders'"),
        (lambda: shop({"write_units": 1}, region="Frankfurt"), "region: 'Frankfurt' is not"),
        (lambda: ll.Table(write_units=5, max_read_units=9), "max_read_units: is for an on-demand table"),
        (lambda: ll.Dependency(table={}, connections=5), "table: a DynamoDB table has no limit on connections"),
        (lambda: changed("Orders.table.keys", 3), "table.keys: cannot change"),
        (lambda: changed("Orders.table.write_units", 3), "table.write_units: cannot change"),
        (lambda: changed("api.steps.0.read_units", 3), "steps.0.read_units: cannot change"),
    ],
)
def test_refuses(make, message):
    with pytest.raises(ll.InputError, match=re.escape(message)):
        make()


def test_a_borrow_timeout_that_aws_no_longer_allows_opens_with_a_warning():
    assert ll.Proxy(borrow_timeout_s=300).borrow_timeout_s == 300
    scenario = shop({"read_units": 1}).replace({"dependencies.db": {"proxy": {"borrow_timeout_s": 1_800}}})
    with pytest.warns(ll.SetupWarning, match="db.proxy.borrow_timeout_s: is 1800, but AWS refuses more than 300"):
        warn_of_setup(scenario)
