"""One scenario held to one objective: the verdict and its causes, each worked out when it is first asked for."""

from functools import cached_property

from lambdalab.advice.causes import Cause, causes
from lambdalab.advice.experiment import Experiment
from lambdalab.advice.judge import Judge
from lambdalab.advice.objective import Objective, Violation
from lambdalab.advice.parameters import lifted, parameters_of
from lambdalab.advice.unknowns import Need, cannot_be_run, could_overturn
from lambdalab.advice.workload import RUN_REQUESTS
from lambdalab.model.scenario import Scenario
from lambdalab.support import checks
from lambdalab.support.errors import InputError


def judge_of(
    scenario: Scenario, objective: Objective, seed: int, jobs: int | None = None, requests: float = RUN_REQUESTS
) -> Judge:
    """A judge with a new experiment."""
    parameters = parameters_of(scenario)
    unlimited = lifted(one for one in parameters if one.role in ("capacity", "timeout"))
    return Judge(Experiment(scenario, int(seed), unlimited, jobs, requests), objective, parameters)


def at_traffic(scenario: Scenario, traffic: float) -> Scenario:
    """The scenario that a command is asked about: `traffic` times the one that it is given.

    An incident happened at the traffic of its day, so a question about other traffic leaves it out.
    """
    if not isinstance(scenario, Scenario):
        raise InputError(f"scenario: must be a Scenario, not {type(scenario).__name__}; use load_scenario or fit")
    checks.require(lambda value: 0 < value < float("inf"), "a multiple above 0, such as 10", traffic=traffic)
    checks.within(1e-6, 1e9, traffic=traffic)
    return scenario if traffic == 1 else scenario.ordinary().scaled(traffic)


class Assessment:
    """What `report`, `check` and `headroom` all believe of a scenario."""

    def __init__(self, scenario: Scenario, seed: int = 0, objective: Objective | None = None) -> None:
        checks.require(lambda value: value % 1 == 0, "a whole number", seed=seed)
        self.scenario = scenario
        self.judge = judge_of(scenario, objective or Objective(), seed)
        self.lacks = cannot_be_run(scenario)

    @cached_property
    def violations(self) -> list[Violation]:
        """What goes wrong, if each unknown has the value that the scenario holds for it."""
        return [] if self.lacks else self.judge.violations({})

    @cached_property
    def needs(self) -> list[Need]:
        """What could overturn the verdict, and so must be supplied."""
        return self.lacks or could_overturn(self.judge, {}, 1, copes=not self.violations)

    @property
    def copes(self) -> bool | None:
        """The verdict. None if it turns on something unknown."""
        return None if self.needs else not self.violations

    @cached_property
    def causes(self) -> list[Cause]:
        """Why it does not cope, the most harmful first."""
        return causes(self.judge, {}) if self.violations else []
