"""A printed number is the number."""

import numpy as np
import pytest

import lambdalab as ll
from lambdalab.support.formats import number, percent, seconds


@pytest.mark.parametrize("figures", [1, 2, 3, 4])
def test_numbers_read_back_beside_every_power_of_ten(figures):
    for power in 10.0 ** np.arange(-8, 12):
        for value in (np.nextafter(power, 0), power, np.nextafter(power, np.inf), 0.9996 * power, -power):
            assert float(number(value, figures).replace(",", "")) == pytest.approx(value, rel=0.001)


def test_rounding_up_keeps_its_zeros():
    assert (number(99.99999999999999), seconds(0.09999999999999999), percent(0.99001)) == ("100", "100 ms", "99%")


def test_a_tenth_of_a_second_in_a_report():
    api = ll.Function(steps=[ll.Step(uses="db")], traffic=ll.Poisson(rate_per_s=2))
    report = ll.diagnose(ll.Scenario(functions={"api": api}, dependencies={"db": {"latency_s": 0.1}}))
    text = report.text(verbose=True)
    assert "100 ms" in text
    assert " 1 ms" not in text
