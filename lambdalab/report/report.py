"""`diagnose`, from whatever the user has to a `Report`."""

import shlex
from collections.abc import Iterable, Mapping
from html import escape
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lambdalab.advice.findings.data import ReportData
from lambdalab.advice.findings.from_logs import data_from_logs
from lambdalab.aws.prices import LIST_PRICES, Prices
from lambdalab.io.output import PAGE_MARK, check_output, write_output
from lambdalab.model.lint import warn_of_setup
from lambdalab.model.scenario import Scenario
from lambdalab.observations.calm import passing, without_incidents
from lambdalab.observations.incidents import find_incidents
from lambdalab.observations.reconcile import observe
from lambdalab.observations.settings import PerFunction
from lambdalab.report.contents import Contents
from lambdalab.report.text import summary
from lambdalab.scenario_file.load_save import input_files, is_scenario_file, read_scenario_file
from lambdalab.support.errors import InputError
from lambdalab.support.formats import some_of

if TYPE_CHECKING:
    from lambdalab.advice.diagnosis import Diagnosis

MOST_NAMED = 3  # of the input files, on the page


class Report(Contents):
    """What `diagnose` found. Print it for the summary; a notebook shows the whole page.

    Attributes
    ----------
    copes : bool or None
        For a scenario, whether it copes with its traffic. None if that turns on something unknown, and for logs.
    needs : list of str
        The dotted paths, or the resources, that would settle an unknown verdict.
    set : dict
        The plan: every change to make, as dotted paths for `Scenario.replace`.
    copes_with_plan : bool or None
        Whether it copes once those are made. False means that no setting was found to let it.
    verdict : str
        A count of the findings, such as "1 problem, 2 warnings".
    findings : list of Finding
        The gravest first.
    incidents : list of dict
        For logs and metrics: when each began and ended, what moved first, and the functions `affected`.
    functions : dict
        Each function's counts, durations and memory, and those of its versions. The busiest comes first.
    bill : DataFrame
        By function and line item, without the free tier: `cost_usd` for the input, `month_usd` for a month of
        what runs now (NaN if the input is too little to tell).
    notes : list of str
        What was assumed, and what the input could not tell.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=0.5, reserved=2, traffic=ll.Poisson(rate_per_s=4))
    >>> report = ll.diagnose(ll.Scenario(functions={"api": api}, horizon_s=60))
    >>> report.bill["item"].tolist(), report.to_dict()["findings"][0]["kind"]
    (['requests', 'compute', 'logs'], 'throttles')
    """

    def __init__(
        self, source: "ReportData | Diagnosis", inputs: Iterable[str | PathLike[str]] = (), file_text: str = ""
    ) -> None:
        super().__init__(source, file_text)
        self._inputs = list(inputs)

    def to_html(self) -> str:
        """One page that needs no other file, runs no script and makes no request."""
        from lambdalab.report.page import page

        names = some_of(dict.fromkeys(Path(one).name for one in self._inputs), MOST_NAMED)
        return page(self, self._data, self._free_tier_usd, f"From {names}." if names else "")

    def save(self, path: str | PathLike[str], *, force: bool = False) -> None:
        """Write the page. It never replaces an input, and needs `force` to replace anything but an earlier page."""
        check_output(path, self._inputs, force, PAGE_MARK)
        write_output(path, self.to_html())

    def text(self, verbose: bool = False) -> str:
        """What `lambdalab report` prints. `verbose` adds minor findings, the figures and what the cost assumes."""
        return summary(self, verbose)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart; the base keeps its links inside the frame.
        framed = self.to_html().replace("<head>", '<head><base href="about:srcdoc">', 1)
        style = "width:100%;height:46rem;border:1px solid #8884;border-radius:10px"
        return f'<iframe title="Lambda report" sandbox style="{style}" srcdoc="{escape(framed)}"></iframe>'


def diagnose(
    *sources: Any,
    timeout_s: PerFunction[float] = None,
    architecture: PerFunction[str] = None,
    provisioned: PerFunction[int] = None,
    rest_of_day: PerFunction[str] = None,
    template: str | PathLike[str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    since: str | None = None,
    until: str | None = None,
    prices: Prices | None = None,
    seed: int | None = None,
    traffic: float = 1,
) -> Report:
    """What is wrong, what to change and what it costs.

    Parameters
    ----------
    *sources
        Exported logs and metrics, as `read_logs` takes them; or invocations and metrics tables; or
        one scenario, its ``.toml`` file or its simulated result.
    timeout_s, architecture, provisioned
        What logs do not state. One value for every function, or a dictionary by name, with ``"*"`` for the rest.
        The report's notes say what was inferred or assumed in their place.
    rest_of_day
        ``"idle"`` or ``"same"``: what the hours outside the exports were like. Without it, a month is a range.
    template, parameters
        For logs: a template that names their functions and gives their settings, and values for its parameters.
    since, until
        Read only this part of the exports. Each is a time such as ``"2027-01-04T14:00"``, in UTC unless it has a zone,
        or a length such as ``"2h"``: `until` counts back from the end of the exports, and `since` from `until`.
    prices
        See `load_prices`.
    seed
        For a scenario, as in `simulate`.
    traffic
        For a scenario: ask about this many times its traffic.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=0.5, reserved=2, traffic=ll.Poisson(rate_per_s=4))
    >>> report = ll.diagnose(ll.Scenario(functions={"api": api}, horizon_s=60))
    >>> report.findings[0].kind, report.findings[0].chapter_path
    ('throttles', 'notebooks/throttling.ipynb')
    """
    settings: dict[str, Any] = {
        "timeout_s": timeout_s,
        "architecture": architecture,
        "provisioned": provisioned,
        "rest_of_day": rest_of_day,
    }
    runs = [
        source for source in sources if _is_toml(source) or isinstance(source, Scenario) or hasattr(source, "scenario")
    ]
    if seed is not None and (not runs or hasattr(runs[0], "scenario")):
        raise InputError("seed: applies only to a scenario that is still to be simulated; leave it out")
    if traffic != 1 and (not runs or hasattr(runs[0], "scenario")):
        raise InputError("traffic: applies only to one scenario; make one from the logs with lambdalab fit")
    inputs = input_files(*sources, template)
    if not runs:
        observations = observe(*sources, template=template, parameters=parameters, since=since, until=until)
        data = data_from_logs(observations, prices or LIST_PRICES, **settings)
        if incidents := find_incidents(observations):
            calm = data_from_logs(
                without_incidents(observations, passing(incidents)), prices or LIST_PRICES, **settings
            )
            command = _fit_command(sources, template, parameters, since, until)
            command += "" if observations.template else " --template TEMPLATE"
            data = data._replace(
                incidents=incidents, calm=calm.functions, fit_command=command, month_range_usd=calm.month_range_usd
            )
        return Report(data, inputs)
    if since or until:
        raise InputError("since and until: apply only to logs and metrics; leave them out")
    if len(sources) > 1:
        raise InputError("a simulation is reported on its own; give one scenario, or only logs and metrics")
    if given := [
        name
        for name, value in (settings | {"template": template, "parameters": parameters or None}).items()
        if value is not None
    ]:
        raise InputError(f"{given[0]}: a scenario states this itself; change it there")

    from lambdalab.advice.assessment import at_traffic  # these load the engine
    from lambdalab.advice.diagnosis import Diagnosis

    source, declared, file_text = runs[0], None, ""
    if _is_toml(source):
        declared = (file := read_scenario_file(source)).template()
        source, file_text = file.scenario(declared), file.text
    if isinstance(source, Scenario):
        source = at_traffic(source, traffic)
        warn_of_setup(source)
    return Report(Diagnosis(source, seed or 0, prices, declared, traffic), inputs, file_text)


def _fit_command(
    sources: Iterable[Any], template: Any, parameters: Mapping[str, Any] | None, since: str | None, until: str | None
) -> str:
    """The command that fits a scenario to the same exports."""
    words = [fspath(source) for source in sources if isinstance(source, str | PathLike)] or ["EXPORTS"]
    options = [("--template", template), ("--since", since), ("--until", until)]
    options += [("--parameter", f"{name}={value}") for name, value in (parameters or {}).items()]
    words += [str(word) for option in options if option[1] for word in option]
    return shlex.join(["lambdalab", "fit", *words])


def _is_toml(source: Any) -> bool:
    return isinstance(source, str | PathLike) and is_scenario_file(source)
