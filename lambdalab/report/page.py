"""The report as one HTML page."""

from itertools import islice
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from lambdalab.advice import wording
from lambdalab.advice.findings.data import ReportData
from lambdalab.plot.theme import COLOURS
from lambdalab.report import charts, text
from lambdalab.report.chapters import SUMMARIES
from lambdalab.report.contents import Contents, tally
from lambdalab.report.dashboard import Dashboard
from lambdalab.report.timeline import timeline
from lambdalab.simulation.cost import ITEMS
from lambdalab.support import formats
from lambdalab.support.display import inline

# The tables hold every function and version; charts of them all would make the page slow to open.
CHARTED_FUNCTIONS = 50
CHARTED_VERSIONS = 4
LISTED_IDS = 200
MOST_TO_DO = 3  # the findings whose fixes open the page of some exports


def page(report: Contents, data: ReportData, free_tier_usd: float, about: str) -> str:
    """`about` says which files and traffic it describes."""
    dashboard = Dashboard(data.invocations, data.metrics, not report.simulated, report.functions)
    troubled = [one.function for one in report.findings if one.level != "note" and one.function in report.functions]
    charted = list(dict.fromkeys([*troubled, *report.functions]))[:CHARTED_FUNCTIONS]
    boards = {}
    for name in charted:
        versions = list(report.functions[name]["versions"])
        charted_versions = versions[:CHARTED_VERSIONS] if len(versions) > 1 else []
        boards[name] = dashboard.of_function(name), dashboard.of_versions(name, charted_versions)

    environment = Environment(
        loader=PackageLoader("lambdalab.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {name: getattr(formats, name) for name in ("number", "dollars", "seconds", "counted")}
    environment.filters["commands"] = lambda fix: Markup(inline(fix))
    environment.filters["first_few"] = lambda items: islice(items, LISTED_IDS)
    return environment.get_template("page.html").render(
        report=report,
        about=about,
        text=text,
        wording=wording,
        tally=tally,
        chapters={one.chapter: one.chapter_title for one in report.findings},
        summaries=SUMMARIES,
        tiles=_tiles(report),
        axis=dashboard.axis,
        overall=dashboard.across_functions() if len(report.functions) > 1 else None,
        boards=boards,
        timelines={f"incidents.{index}": timeline(incident) for index, incident in enumerate(data.incidents)},
        items=_bill(report, ["item", "unit"]),
        item_names={name: item.label for name, item in ITEMS.items()},
        function_costs=_bill(report, ["function"]),
        free_tier_usd=free_tier_usd,
        colours={name: colour for name, colour in COLOURS.items() if name != "ink"},
        height=charts.HEIGHT,
        listed_ids=LISTED_IDS,
        most_to_do=MOST_TO_DO,
    )


def _tiles(report: Contents) -> dict[str, str]:
    tiles = {}
    for key in ("invocations", "errors", "throttles", "cold_starts"):
        known = [figures[key] for figures in report.functions.values() if figures[key] is not None]
        partial = any(text.is_of_part(figures, key) for figures in report.functions.values())
        at_least = "≥ " if known and (partial or len(known) < len(report.functions)) else ""
        tiles[text.COLUMNS[key][0]] = at_least + formats.number(sum(known) if known else None)
    month_usd = report.bill["month_usd"]
    at_least = "≥ " if report.unpriced else ""
    cost = "Cost" if report.simulated else "Lambda's cost"
    if report.month_range_usd:
        return tiles | {f"{cost} a month": at_least + " to ".join(map(formats.dollars, report.month_range_usd))}
    if len(month_usd) and month_usd.notna().all():
        return tiles | {f"{cost} a month": at_least + formats.dollars(month_usd.sum())}
    return tiles | {cost: formats.dollars(report.bill["cost_usd"].sum(min_count=1))}


def _bill(report: Contents, by: list[str]) -> list[dict[str, Any]]:
    sums = report.bill.groupby(by, as_index=False)[["quantity", "cost_usd", "month_usd"]].sum(skipna=False)
    return sums.sort_values("cost_usd", ascending=False).to_dict("records")
