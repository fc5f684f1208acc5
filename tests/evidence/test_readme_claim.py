"""The README's accuracy claim, held to today's engine with none of the published data.

The claim comes from replaying real arrivals. Their stand-ins exercise the same rules at the same rates, so a change in
the stand-ins' counts is carried over to the replays' predictions, and the errors are worked out again.
"""

import re
from pathlib import Path

import numpy as np
import pytest

import lambdalab as ll
from scripts.evidence.stand_ins import simulated_counts

PRESET = ll.Platform(preset="2020")
QUANTITIES = ["first", "waited"]
SLACK = 0.01  # for the rounding of the claim and the noise of the stand-ins


def claimed():
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    claim = re.search(r"\*\*Fidelity\.\*\*(.*?)\(\[method", readme, re.DOTALL)[1]
    return re.findall(r"([\d.]+)%", claim)[:4]


def mean_errors(model, drift=1.0):
    replays = ll.evidence.load("quiet_runs").query("arrivals == 'replayed' and model == @model")
    ratios = 1 + replays.pivot(index="rate_per_s", columns="quantity", values="error")[QUANTITIES].to_numpy()
    return np.abs(ratios * drift - 1).mean(axis=0)


def claim_holds(platform):
    then = ll.evidence.load("stand_in_runs").sort_values("rate_per_s", ignore_index=True)
    drift = (simulated_counts(then, platform, seed=1) / then[QUANTITIES]).to_numpy()
    return (mean_errors("held_out", drift) <= np.array(claimed()[:2], float) / 100 + SLACK).all()


def test_the_readme_gives_the_committed_errors():
    errors = [*mean_errors("held_out"), *mean_errors("simfaas")]
    rounded = [f"{100 * error:.{len(text.partition('.')[2])}f}" for error, text in zip(errors, claimed(), strict=True)]
    assert rounded == claimed()


def test_todays_engine_bears_the_claim_out():
    assert claim_holds(PRESET), "rerun `python -m scripts.evidence`, and correct the README if it is no longer true"


@pytest.mark.parametrize("fault", [{"wait_for_free_s": 0}, {"replaced_ahead": 0.5}, {"spare_idle_s": 900}])
def test_a_change_to_one_rule_would_be_caught(fault):
    assert not claim_holds(PRESET.replace(fault))
