"""The model takes what AWS's API takes, and no more. The bounds are typed from its reference, not imported."""

import pytest

import lambdalab as ll
from lambdalab.model.lint import warn_of_setup
from lambdalab.support.errors import InputError, SetupWarning


def function(**settings):
    return ll.Function(duration_s=1, traffic=ll.Poisson(rate_per_s=1), **settings)


def windowed(**settings):
    return ll.SQS(batch_window_s=1, **settings)


@pytest.mark.parametrize(
    ("make", "key", "least", "most"),
    [
        (function, "timeout_s", 1, 1_800),
        (function, "memory_mb", 128, 10_240),
        (function, "tmp_mb", 512, 10_240),
        (ll.Async, "max_retries", 0, 2),
        (ll.Async, "max_age_s", 60, 21_600),
        (ll.SQS, "batch_size", 1, 10),
        (windowed, "batch_size", 1, 10_000),
        (ll.SQS, "batch_window_s", 0, 300),
        (ll.SQS, "visibility_timeout_s", 0, 43_200),
        (ll.SQS, "retention_s", 60, 1_209_600),
        (ll.SQS, "max_receive_count", 1, 1_000),
        (ll.SQS, "maximum_concurrency", 2, 1_000),
        (ll.Stream, "batch_size", 1, 10_000),
        (ll.Stream, "parallelization_factor", 1, 10),
        (ll.Stream, "max_retries", 0, 10_000),
        (ll.Stream, "max_age_s", 60, 604_800),
        (ll.Stream, "retention_s", 24 * 3_600, 8_760 * 3_600),
    ],
)
def test_range(make, key, least, most):
    for value in (least, most):
        assert getattr(make(**{key: value}), key) == value
    for value in (least - 1, most + 1):
        with pytest.raises(InputError, match=key):
            make(**{key: value})


def test_a_window_that_outlasts_the_visibility_timeout_is_flagged():
    function(trigger=ll.SQS(batch_window_s=30))
    with pytest.warns(SetupWarning, match="below batch_window_s, 31"):
        warn_of_setup(ll.Scenario(functions={"f": function(trigger=ll.SQS(batch_window_s=31))}))


@pytest.mark.parametrize(("init_s", "timeout_s", "cap_s"), [(ll.Uniform(low=100, high=160), 3, 130), (1000, 1800, 900)])
def test_a_provisioned_init_that_can_pass_its_cap_is_warned_of(init_s, timeout_s, cap_s):
    slow = ll.Function(duration_s=1, init_s=init_s, timeout_s=timeout_s, provisioned=1, traffic=ll.Burst(size=1))
    with pytest.warns(ll.SetupWarning, match=f"init_s passes {cap_s} s in"):
        warn_of_setup(ll.Scenario(functions={"f": slow}))
