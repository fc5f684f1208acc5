"""The closed forms that `check` states, against the simulator."""

import itertools

import pytest

import lambdalab as ll
from lambdalab.advice.findings.settings.estimates import batches_throttled_for_good, shard_stall_s

# A reservation, the receives, a call's duration, and the visibility timeout as a multiple of that. The closed form was
# chosen on other values.
QUEUES = list(itertools.product((1, 4, 8, 15, 40, 80, 300), (1, 2, 4, 6), (1, 4, 10, 45, 200), (3, 12)))


def estimated_and_simulated(batches):
    for reserved, receives, duration_s, multiple in QUEUES:
        queue = ll.SQS(batch_size=1, visibility_timeout_s=multiple * duration_s, max_receive_count=receives)
        function = ll.Function(
            duration_s=duration_s,
            timeout_s=2 * duration_s,
            reserved=reserved,
            trigger=queue,
            traffic=ll.Burst(size=batches),
        )
        totals = ll.simulate(ll.Scenario(functions={"f": function}, drain_s=1e6), period_s=1e6).totals()["f"]
        estimate = batches_throttled_for_good(batches, duration_s, reserved, receives, multiple * duration_s)
        yield estimate, totals["dead_letters"]


def test_a_small_burst_is_said_to_make_dead_letters_only_where_it_does():
    pairs = list(estimated_and_simulated(100))
    assert all(dead for estimate, dead in pairs if estimate >= 1)
    assert sum(dead > 0 and estimate < 1 for estimate, dead in pairs) <= 0.03 * len(pairs)
    assert sum(abs(estimate - dead) > 10 for estimate, dead in pairs) <= 0.03 * len(pairs)


def test_a_large_burst_is_judged_as_the_simulator_does_nearly_everywhere():
    pairs = list(estimated_and_simulated(1_000))
    assert sum((estimate >= 1) != (dead > 0) for estimate, dead in pairs) <= 0.05 * len(pairs)


@pytest.mark.parametrize("bisect", [False, True])
@pytest.mark.parametrize("retries", [None, 1_000, 10_000])
def test_how_long_a_bad_record_stalls_its_shard(retries, bisect):
    stream = ll.Stream(max_retries=retries, bisect=bisect, retention_s=86_400)
    function = ll.Function(duration_s=0.1, poison=[0], trigger=stream, traffic=ll.Steady(rate_per_s=1))
    scenario = ll.Scenario(functions={"f": function}, horizon_s=600, drain_s=100_000)
    waited_s = ll.simulate(scenario).totals()["f"]["latency_max_s"]
    assert shard_stall_s(retries, 86_400) == pytest.approx(waited_s, rel=0.02)
