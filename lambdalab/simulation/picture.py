"""An application as a picture: its parts, the load on each, and the bottleneck. It needs no plotting library.

The parts run down the page, one to a row, and the arrows run in a margin beside them, as in a commit graph. That
keeps the width of a phone for any number of functions, and no arrow passes through a box.
"""

import math
from collections.abc import Iterator, Mapping
from html import escape
from typing import Any, NamedTuple

from lambdalab.model.application import depth_first, links
from lambdalab.model.dependencies import Table
from lambdalab.model.distributions import mean_of
from lambdalab.model.scenario import Scenario
from lambdalab.model.tables import UNITS
from lambdalab.model.triggers import SQS, Async, Stream, Sync, Trigger
from lambdalab.simulation.events import events_of
from lambdalab.simulation.result import Result
from lambdalab.support.colours import COLOURS
from lambdalab.support.formats import counted, number, percent, printable, seconds

WIDTH, GAP, LINE, PAD = 360, 16, 16, 9
LANE, MOST_LANES = 9, 7
MOST_PARTS = 60
MOST_EVENTS = 3  # in one box
BUSY_SHARE = 0.8
_LETTER = 6.1  # about the width of one, at 12 px
_TEXT = 'fill="currentColor"'


class Gauge(NamedTuple):
    """The use of one limit. `key` is its setting's dotted path."""

    key: str
    words: str
    share: float


class Box(NamedTuple):
    """A function, a workflow, a dependency or the account. `key` is how a dotted path to its settings starts."""

    key: str
    name: str
    kind: str
    load: str
    gauges: list[Gauge]
    trouble: str
    sources: tuple[str, ...] = ()  # a line for each, if there are several
    events: tuple[str, ...] = ()  # a line for each outage or change


class Mark(NamedTuple):
    """The weak point: the box that it is in, the words to show there, and the dotted path of any gauge to colour."""

    part: str
    words: str
    gauge: str = ""


def picture(result: Result, bottleneck: str | None = None, most_parts: int = MOST_PARTS) -> str:
    """A run's application as an `<svg>` that takes the page's text colour. `bottleneck` is a dotted path to mark."""
    scenario, totals = result.scenario, result.totals()
    marked = _owner(scenario, bottleneck)
    boxes = {f"functions.{name}": _function(result, name, totals[name]) for name in scenario.functions}
    boxes |= {
        f"dependencies.{name}": _dependency(result, name, one) for name, one in result.dependency_totals().items()
    }
    boxes |= {f"workflows.{name}": _workflow(result, name, one) for name, one in result.workflow_totals().items()}
    for event in events_of(scenario):
        if (box := boxes.get(event.owner)) and len(box.events) < MOST_EVENTS:
            boxes[event.owner] = box._replace(events=(*box.events, f"{event.what.removeprefix('is ')} {event.when}"))
    arrows: dict[tuple[str, str], bool] = {}  # whether the source waits
    for link in links(scenario.nodes):
        target = f"dependencies.{link.target}" if link.kind == "uses" else scenario.owner_of(link.target)
        source = f"dependencies.{link.step.uses}" if link.kind == "streams" else scenario.owner_of(link.source)
        arrows[source, target] = link.kind not in ("sends", "streams")
    order = in_order(list(map(scenario.owner_of, scenario.entries())), list(boxes), list(arrows))
    if marked == "account":
        boxes["account"], order = _account(scenario, totals), ["account", *order]
    mark = None
    if bottleneck and marked in boxes:
        path = bottleneck.removeprefix("functions.").removeprefix("workflows.")
        mark = Mark(marked, f"Bottleneck: {path.removeprefix(f'{boxes[marked].key}.')}", path)
    said = f"The bottleneck is {bottleneck}." if bottleneck else ""
    return drawing({key: boxes[key] for key in order}, arrows, mark, said, most_parts)


def drawing(
    boxes: Mapping[str, Box], arrows: Mapping[tuple[str, str], bool], mark: Mark | None, said: str, most_parts: int
) -> str:
    """Boxes from top to bottom. Each arrow says whether its source waits. `said` is the mark for a screen reader."""
    order, marked = list(boxes), mark and mark.part

    def interest(key: str) -> tuple[bool, bool, float]:
        return key == marked, bool(boxes[key].trouble), max((one.share for one in boxes[key].gauges), default=0)

    kept = set(sorted(order, key=interest, reverse=True)[:most_parts])
    left_out, order = len(order) - len(kept), [key for key in order if key in kept]
    arrows = {ends: waits for ends, waits in arrows.items() if kept.issuperset(ends)}
    lanes = _lanes(order, arrows)
    tangled = max(lanes.values(), default=0) >= MOST_LANES  # so each box names its targets instead
    left = 1 if tangled or not lanes else 14 + LANE * (max(lanes.values()) + 1)

    shapes, spans, top = [], {}, 2
    for key in order:
        targets = [boxes[target].name for source, target in arrows if source == key] if tangled else []
        drawn, height = _drawn(boxes[key], left, top, mark if key == marked else None, targets)
        shapes.append(drawn)
        spans[key], top = (top, top + height), top + height + GAP
    if not tangled:
        shapes += [_arrow(spans[a], spans[b], left, lanes[a, waits], waits) for (a, b), waits in arrows.items()]
    legend = ["Solid arrows are calls; dashed ones are messages."] * bool(arrows and not tangled)
    legend += [f"{counted(left_out, 'quieter part')} left out."] * bool(left_out)
    shapes += [_text(1, top + 4 + LINE * row, words, WIDTH, 'opacity=".8"') for row, words in enumerate(legend)]
    height = top + LINE * len(legend) - (6 if legend else GAP - 2)
    summary = f"The application's {counted(len(order), 'part')} and the load on each. {said}".strip()
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="ll-application" viewBox="0 0 {WIDTH} {height}" role="img" '
        f'aria-label="{escape(summary)}" font-family="Arial, Helvetica, sans-serif" font-size="12" '
        f'style="display:block;width:100%;max-width:{WIDTH * 1.25:g}px;height:auto">{"".join(shapes)}</svg>'
    )


def _owner(scenario: Scenario, path: str | None) -> str | None:
    words = scenario.full_path(path).split(".") if path else []
    if words[:1] == ["apis"]:  # an API has no box, so its first route is marked
        return next(map(scenario.owner_of, scenario.routes_of(words[1])), None)
    return ".".join(words[: 1 if words[0] == "account" else 2]) if words else None


def _rate(count: float, result: Result) -> str:
    per_s = count / (result.scenario.horizon_s - result.warmup_s)
    return f"{number(per_s)}/s" if per_s >= 0.1 or not per_s else f"{number(3_600 * per_s)}/h"


def _gauge(key: str, used: float, limit: float, words: str) -> Gauge:
    return Gauge(key, f"peak {used:,.0f} of {limit:,.0f} {words}", used / limit if limit else 1)


def _kind(trigger: Trigger) -> str:
    match trigger:
        case SQS():
            return "FIFO queue" if trigger.fifo_groups else "SQS queue"
        case Stream():
            return "stream"
        case Sync() if trigger.gateway:
            return f"{trigger.gateway.upper()} API"
    return "asynchronous" if isinstance(trigger, Async) else "synchronous"


def _source_gauges(result: Result, name: str) -> Iterator[Gauge]:
    scenario, tally = result.scenario, result.source_tallies[name]
    trigger, busy = scenario.nodes[name].trigger, tally.totals["busy_s"] / tally.counted_s
    mean = f"{name.partition('.')[2]}: mean {number(busy, 2)}".removeprefix(": ")
    if isinstance(trigger, SQS) and (cap := trigger.maximum_concurrency):
        path = scenario.path_of(name, "trigger.maximum_concurrency")
        yield Gauge(path, f"{mean} of {cap:,} maximum concurrency", busy / cap)
    elif isinstance(trigger, Stream):
        lanes = trigger.shards * trigger.parallelization_factor
        yield Gauge(
            scenario.path_of(name, "trigger.shards"), f"{mean} of {lanes:,} at once on its shards", busy / lanes
        )
    if isinstance(trigger, Sync) and (throttle := trigger.throttle or scenario.apis.get(trigger.api or "")):
        path = scenario.path_of(name, "trigger.throttle") if trigger.throttle else f"apis.{trigger.api}"
        per_s = result.source_tallies[name].totals["requests"] / tally.counted_s / trigger.routes
        words = f"{number(per_s)}/s at a throttle of {number(throttle.rate_per_s)}/s"
        yield Gauge(f"{path}.rate_per_s", words, per_s / throttle.rate_per_s if throttle.rate_per_s else 1)


def _source_line(result: Result, name: str) -> str:
    totals = result.source_tallies[name].totals
    words = [_kind(result.scenario.nodes[name].trigger), _rate(totals["requests"], result)]
    words += [f"{percent(totals['failed'] / totals['requests'])} failed"] if totals["failed"] else []
    return f"{name.partition('.')[2] or name}: {' · '.join(words)}"


def guesses_of(result: Result, name: str) -> list[str]:
    """Which of a function's traffic and duration are only stand-ins, so that its figures mean nothing."""
    unknown, is_idle = result.scenario.functions[name].unknown, not result.tallies[name].totals["requests"]
    return ["traffic"] * ("traffic" in unknown and is_idle) + ["duration"] * ("duration_s" in unknown)


def _function(result: Result, name: str, totals: Mapping[str, Any]) -> Box:
    scenario, function = result.scenario, result.scenario.functions[name]
    triggers = {source: scenario.nodes[source].trigger for source in scenario.sources_of(name)}
    kind = counted(len(triggers), "source") if len(triggers) > 1 else _kind(*triggers.values())
    if guesses := guesses_of(result, name):
        return Box(name, name, kind, f"{' and '.join(guesses)} unknown", [], "")
    peak, gauges = (
        totals["peak_concurrency"],
        [gauge for source in triggers for gauge in _source_gauges(result, source)],
    )
    if function.reserved is not None:
        gauges.append(_gauge(f"{name}.reserved", peak, function.reserved, "reserved"))
    elif not gauges:
        gauges.append(_gauge("account.concurrency", peak, scenario.unreserved(), "unreserved concurrency"))
    load = [_rate(totals["requests"], result)]
    load += [f"p99 {seconds(totals['latency_p99_s'])}"] * bool(totals["succeeded"])
    depth = totals["peak_backlog"]
    load += [f"up to {depth:,} waiting"] * bool(depth and any(isinstance(one, SQS) for one in triggers.values()))
    troubles = {
        "failed": totals["failed"] / max(totals["requests"], 1),
        "unfinished": totals["unfinished"] / max(totals["requests"], 1),
        "throttled": totals["throttle_share"] if totals["throttles"] else 0,
    }
    trouble = " · ".join(f"{percent(share)} {words}" for words, share in troubles.items() if share)
    sources = tuple(_source_line(result, source) for source in triggers if len(triggers) > 1)
    return Box(name, name, kind, " · ".join(load), gauges, trouble, sources)


def _workflow(result: Result, name: str, totals: Mapping[str, Any]) -> Box:
    scenario, gauges = result.scenario, []
    load = [_rate(totals["executions"], result)]
    load += [f"p99 {seconds(totals['latency_p99_s'])}"] * bool(totals["succeeded"])
    if totals["transitions"]:
        per_s = totals["transitions"] / result.workflow_tallies[name].counted_s
        quota, *_ = scenario.account.workflow_quotas(scenario.region)
        words = f"mean {number(per_s, 2)} of {number(quota)} transitions/s"
        gauges.append(Gauge("account.transitions_per_s", words, per_s / quota))
    troubles = [
        f"{percent(totals[key] / totals['executions'])} {key}" for key in ("failed", "unfinished") if totals[key]
    ]
    troubles += [counted(totals["failed_children"], "failed item")] * bool(totals["failed_children"])
    return Box(name, name, "workflow", " · ".join(load), gauges, " · ".join(troubles))


def _dependency(result: Result, name: str, totals: Mapping[str, Any]) -> Box:
    dependency, key, gauges = result.scenario.dependencies[name], f"dependencies.{name}", []
    if dependency.connections is not None:
        gauges.append(_gauge(f"{key}.connections", totals["peak_connections"], dependency.connections, "connections"))
    if dependency.workers and not math.isnan(used := totals["utilisation"]):
        gauges.append(Gauge(f"{key}.workers", f"{counted(dependency.workers, 'worker')}, {percent(used)} busy", used))
    if limit := dependency.rate_limit_per_s:
        share = totals["calls"] / result.dependency_tallies[name].counted_s / limit
        gauges.append(Gauge(f"{key}.rate_limit_per_s", f"{percent(share)} of its {number(limit)}/s", share))
    load = [_rate(totals["calls"], result)]
    load += [f"{seconds(mean_of(dependency.latency_s))} each"] * bool(dependency.latency_s)
    load += [f"p99 wait {seconds(totals['wait_p99_s'])}"] * (totals["wait_p99_s"] > 0)
    trouble = f"{percent(totals['refused'] / totals['calls'])} refused" if totals["refused"] else ""
    if dependency.table:
        if by_key := totals["refused_by_key"]:
            trouble += f" · {percent(by_key / totals['calls'])} on a hot key"
        load += ["units unknown"] * math.isnan(totals["write_units"])
        gauges += _table_gauges(dependency.table, f"{key}.table", totals, result.dependency_tallies[name].counted_s)
        return Box(key, name, "DynamoDB", " · ".join(load), gauges, trouble)
    return Box(key, name, "behind a proxy" if dependency.proxy else "dependency", " · ".join(load), gauges, trouble)


def _table_gauges(table: Table, path: str, totals: Mapping[str, Any], counted_s: float) -> Iterator[Gauge]:
    """The units served each second, against the capacity that the table starts with."""
    for units in (units for units in UNITS if totals[units] > 0):
        key = table.limiting_key(units)
        per_s, capacity = totals[units] / counted_s, getattr(table, key)
        words = f"mean {number(per_s)} of {number(capacity)} {units.replace('_', ' ')}"
        yield Gauge(f"{path}.{key}", words, per_s / capacity)


def _account(scenario: Scenario, totals: Mapping[str, Mapping[str, Any]]) -> Box:
    causes = {"throttles_account": "at its limit", "throttles_rate": "for rate", "throttles_scaling": "for scaling"}
    causes["gateway_throttles"] = "by the gateway"
    counts = {words: sum(one[key] for one in totals.values()) for key, words in causes.items()}
    trouble = " · ".join(f"{count:,} throttled {words}" for words, count in counts.items() if count)
    return Box("account", "Account", "shared limits", f"concurrency {scenario.account.concurrency:,}", [], trouble)


def in_order(entries: list[str], parts: list[str], arrows: list[tuple[str, str]]) -> list[str]:
    """Each part after those that lead to it, where loops allow: the reverse of a depth-first search's finishes."""
    targets: dict[str, list[str]] = {part: [] for part in parts}
    for source, target in reversed(arrows):
        targets[source].append(target)
    walks = list(depth_first(targets, [*reversed(entries), *reversed(parts)]))
    from_entries, others = walks[: len(entries)], walks[len(entries) :]
    return [part for walk in (*reversed(from_entries), *reversed(others)) for part in reversed(walk)]


def _lanes(order: list[str], arrows: Mapping[tuple[str, str], bool]) -> dict[tuple[str, bool], int]:
    """A place in the margin for each part's calls, and one for its sends. The shortest go nearest the boxes."""
    row, rows = {key: index for index, key in enumerate(order)}, dict[tuple[str, bool], list[float]]()
    for (source, target), waits in arrows.items():
        rows.setdefault((source, waits), [row[source] + 0.25]).append(row[target] - 0.25)
    taken: list[list[tuple[float, float]]] = []
    lanes = {}
    for key, ends in sorted(rows.items(), key=lambda item: max(item[1]) - min(item[1])):
        low, high = min(ends), max(ends)
        free = (index for index, spans in enumerate(taken) if all(high < a or b < low for a, b in spans))
        lanes[key] = next(free, len(taken))
        taken += [[]] * (lanes[key] == len(taken))
        taken[lanes[key]].append((low, high))
    return lanes


def _arrow(source: tuple[int, int], target: tuple[int, int], left: int, lane: int, waits: bool) -> str:
    x, start, end = left - 13 - LANE * lane, source[1] - (10 if waits else 19), target[0] + (14 if waits else 23)
    bend = 5 if end > start else -5
    line = f"M{left} {start}H{x + 5}Q{x} {start} {x} {start + bend}V{end - bend}Q{x} {end} {x + 5} {end}H{left - 6}"
    dashes = "" if waits else ' stroke-dasharray="4 3"'
    return (
        f'<path d="{line}" fill="none" stroke="{COLOURS["limit"]}" stroke-width="1.4"{dashes}/>'
        f'<path d="M{left - 1} {end}l-7 -4v8z" fill="{COLOURS["limit"]}"/>'
    )


def _text(x: float, y: float, words: str, room: float, style: str = "", letter: float = _LETTER) -> str:
    """Text that is cut to its room, with the whole of it as a tooltip."""
    words, shown, used = printable(words), "", 0.0
    for one in words:
        used += letter * (2 if ord(one) > 0x2E7F else 1.45 if one in "MWmw@" else 1.2 if one.isupper() else 0.95)
        if used > room:
            return f'<text x="{x}" y="{y}" {_TEXT} {style}><title>{escape(words)}</title>{escape(shown[:-1])}…</text>'
        shown += one
    return f'<text x="{x}" y="{y}" {_TEXT} {style}>{escape(words)}</text>'


def _drawn(box: Box, left: int, top: int, mark: Mark | None, targets: list[str]) -> tuple[str, int]:
    """A box and its height."""
    x, room, y, red = left + PAD, WIDTH - left - 2 * PAD - 1, top + PAD + 11, COLOURS["error"]
    shapes = [
        _text(x, y, box.name, room - 88, 'font-size="14" font-weight="bold"', 8),
        _text(x + room, y, box.kind, 88, 'text-anchor="end" opacity=".8"'),
    ]
    for words in _lines(box.load, *box.sources, "→ " + ", ".join(targets) if targets else ""):
        shapes.append(_text(x, y := y + LINE + 1, words, room))
    for gauge in box.gauges:
        is_busy = gauge.share >= BUSY_SHARE
        colour = red if mark and gauge.key == mark.gauge else COLOURS["warm" if is_busy else "simulated"]
        y += LINE + 1
        for width, paint in ((52, 'fill="#888" opacity=".3"'), (max(52 * min(gauge.share, 1), 1), f'fill="{colour}"')):
            shapes.append(f'<rect x="{x}" y="{y - 8}" width="{width:.1f}" height="8" rx="2" {paint}/>')
        shapes.append(_text(x + 59, y, gauge.words, room - 59))
    for words in _lines(*box.events, box.trouble):
        shapes.append(f'<circle cx="{x + 4}" cy="{(y := y + LINE + 1) - 4}" r="4" fill="{red}"/>')
        shapes.append(_text(x + 13, y, words, room - 13))
    if mark:
        y += LINE + 6
        shapes.append(f'<rect x="{left}" y="{y - 14}" width="{WIDTH - left - 1}" height="{14 + PAD}" fill="{red}"/>')
        shapes.append(f'<g color="#fff">{_text(x, y + 1, mark.words, room, _BOLD, 6.6)}</g>')
    height = y + PAD - top
    edge = f'stroke="{red}" stroke-width="2"' if mark else f'stroke="{COLOURS["limit"]}"'
    corner = 12 if box.key.startswith("dependencies.") and not mark else 3
    frame = f'x="{left}" y="{top}" width="{WIDTH - left - 1}" height="{height}" rx="{corner}"'
    return f'<g><rect {frame} fill="#888" fill-opacity=".07" {edge}/>{"".join(shapes)}</g>', height


_BOLD = 'font-weight="bold"'


def _lines(*texts: str) -> Iterator[str]:
    return filter(None, texts)
