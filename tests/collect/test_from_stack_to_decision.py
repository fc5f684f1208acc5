"""The whole way, as a user takes it: `collect` from the mock, `fit` and `check`, against the truth behind the logs."""

import json

import pytest
from typer.testing import CliRunner

import lambdalab as ll
from lambdalab.cli import app
from lambdalab.collect import sampling
from tests.collect.history import PERIOD, TRUTH
from tests.collect.mock_aws import run

# Five pollers, each busy for a mean duration of 0.432 s and its own overhead, against two messages a second.
BY_HAND = 5 / (0.432 + ll.Platform().sqs_poller_overhead_s) / 2


@pytest.fixture(scope="module")
def true_headroom():
    headroom = ll.headroom(TRUTH)
    assert headroom.bottleneck == "Payments.trigger.maximum_concurrency"
    assert headroom.multiple == pytest.approx(BY_HAND, rel=0.1)
    return headroom.multiple


def bottleneck_and_headroom(folder, file):
    run("fit", folder, "-o", file)
    checked = CliRunner().invoke(app, ["check", str(file), "--traffic", "8", "--json"], catch_exceptions=False)
    answer = json.loads(checked.stdout)
    assert (checked.exit_code, answer["copes"]) == (1, False)
    return answer["headroom"]["bottleneck"], 8 * answer["headroom"]["multiple"]


def test_from_a_stack_and_its_whole_logs(collected, tmp_path, true_headroom):
    bottleneck, headroom = bottleneck_and_headroom(collected, tmp_path / "app.toml")
    assert bottleneck == "Payments.trigger.maximum_concurrency"
    assert headroom == pytest.approx(true_headroom, rel=0.15)


@pytest.mark.usefixtures("history")
def test_from_a_prefix_and_sampled_logs(monkeypatch, tmp_path, true_headroom):
    monkeypatch.setattr(sampling, "MOST_INVOCATIONS", 400)
    monkeypatch.setattr(sampling, "WINDOWS", 4)
    printed = run("collect", "--prefix", "shop-", *PERIOD, "-o", tmp_path)
    assert "sample of the period: shop-orders, shop-payments." in printed
    bottleneck, headroom = bottleneck_and_headroom(tmp_path, tmp_path / "app.toml")
    assert bottleneck == "shop-payments.trigger.maximum_concurrency"
    assert headroom == pytest.approx(true_headroom, rel=0.15)
    assert "idle_s" not in (tmp_path / "app.toml").read_text()  # the gaps between windows are not idle time
