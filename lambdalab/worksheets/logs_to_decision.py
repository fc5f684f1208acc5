"""From a function's log to its settings: report, fit, backtest and recommend."""

import os
import re
from typing import Any, cast

import pandas as pd

import lambdalab as ll
from lambdalab import plot
from lambdalab.plot.axes import heading
from lambdalab.plot.outputs import Html
from lambdalab.support.errors import unknown
from lambdalab.worksheets.answers import Answer
from lambdalab.worksheets.cost import settings_table

_FEW_INVOCATIONS = 1000
_MINOR = ("threads", "measured_at_mb", "warm_at_start", ".memory_mb")


def answer(
    logs: str | os.PathLike[str],
    template: str | os.PathLike[str] | None,
    parameters: dict[str, Any],
    function: str | None,
    p99_s: float,
    throttle_share: float,
    growth: float,
    seed: int = 0,
    jobs: int | None = 1,
    **stated: Any,
) -> Answer:
    """The settings for today's traffic and for `growth` times it. What is `stated` goes to `explain_fit`."""
    log = ll.read_logs(logs)
    if "duration_ms" not in log:
        raise ll.InputError("logs: these are metrics; give the function's log")
    counts = log.function.value_counts()
    name = function or str(counts.idxmax())
    if name not in counts:
        raise ll.InputError(f"function: {unknown('function', name, list(counts.index))}")
    log = log[log.function == name]
    if template == ll.example("template.yaml") and logs != ll.example("orders.log.gz"):
        template = None  # the example's settings are not the reader's
    found = ll.explain_fit(log, template=template, parameters=parameters if template else None, **stated)
    scenario = logged_function(found)
    report = diagnosis(log, scenario)
    plans = {
        "Today's traffic" if traffic == 1 else f"{traffic:g}× traffic": cast(
            "ll.Recommendation", ll.recommend(scenario, p99_s, throttle_share, traffic, seed=seed, jobs=jobs)
        )
        for traffic in dict.fromkeys([1, growth])
    }

    sentences = [plan.headline if plan.met else f"{plan.headline} {plan.reason}" for plan in plans.values()]
    if not (simulated := any(len(plan.summary) for plan in plans.values())):
        needs = ", ".join(f"`{key}`" for key in next(iter(plans.values())).needs)
        sentences = [f"This log does not show enough to simulate the function: it leaves {needs} unknown."]
    findings = [*report.findings, *(ll.check(template, parameters=parameters).findings if template else ())]
    own = (name, *scenario.functions)
    if problems := [one.title for one in findings if one.level == "problem" and one.function in own]:
        sentences.append(f"The function also has problems, which you should fix first. {'. '.join(problems)}.")
    if len(log) < _FEW_INVOCATIONS:
        sentences.append(f"With only {len(log):,} calls in the log, take all this as a rough guide. Export more.")

    figure = plot.show(
        plot.frontier({f"Options for {label.lower()}": plan for label, plan in plans.items()}),
        alt="The monthly price against the p99 latency, for each level of traffic, with the target as a dashed line.",
        caption="The diamond marks today's settings. Each dot is an option that the search found, and a ring marks the "
        "recommended option. Simulated, with a model fitted to the log.",
    )
    today = next(iter(plans.values()))
    alternatives = (one.description for one in today.alternatives)
    others = found.scenario.functions.keys() - scenario.functions.keys()
    of_the_fit = (note for note in found.notes if others.isdisjoint(re.findall(r"[\w-]+", note)))
    notes = dict.fromkeys([*alternatives, *log.attrs["notes"], *of_the_fit, *today.notes])
    tables = [settings_table({f"{label}:": plan for label, plan in plans.items()})] if simulated else []
    tables += [backtest_table(found.backtest(seed=seed)), assumptions_table(found, scenario)]
    tables += [plot.table(pd.DataFrame({"Notes": list(notes)}))] if notes else []
    return Answer(sentences, figure, tables, pd.concat({label: plan.summary for label, plan in plans.items()}))


def logged_function(found: ll.Fit) -> ll.Scenario:
    """The scenario of the function that was fitted, without the rest of its template."""
    name = next(path.split(".")[0] for path in found.values().index if path.endswith(".traffic"))
    return found.scenario.replace({"functions": {name: found.scenario.functions[name].replace({"steps": ()})}})


def diagnosis(log: pd.DataFrame, scenario: ll.Scenario) -> ll.Report:
    """The log's report, told what the scenario knows of its one function."""
    (function,) = scenario.functions.values()
    known = {key: getattr(function, key) for key in ("architecture", "timeout_s") if key not in function.unknown}
    return ll.diagnose(log, **known)


def backtest_table(backtest: pd.DataFrame) -> Html:
    return plot.table(
        backtest.droplevel(0).drop("first_invocations", errors="ignore").rename(index=heading),
        columns={
            "logged": "In the log",
            "replayed": "Model, replaying the log's calls",
            "fitted": "Model, with new calls at the same rate",
        },
        caption="The backtest. The model's figures are means of several simulated runs. If the log covers several "
        "versions of the function, the backtest covers only the hours in which the newest version ran. The advice "
        "covers all the hours, so its share of cold starts can be different.",
    )


def assumptions_table(found: ll.Fit, scenario: ll.Scenario) -> Html:
    """The settings that neither the log nor the template gave."""
    values = found.values().query("source == 'assumed'")
    own = values.index.str.startswith((*(f"{name}." for name in scenario.functions), "account.", "platform.idle_s"))
    values = values[own & ~values.index.str.endswith(_MINOR)]
    frame = pd.DataFrame(
        {
            "Setting": [f"`{path}`" for path in values.index],
            "Value": values.value.to_numpy(),
            "Reason": values.evidence.to_numpy(),
        }
    )
    return plot.table(frame, caption="What the model assumes, because neither the log nor the template shows it.")
