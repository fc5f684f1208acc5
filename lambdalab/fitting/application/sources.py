"""The traffic of a function that has several sources."""

from lambdalab.fitting.application.graph import Graph


def split_traffic(graph: Graph, name: str) -> None:
    """Give each of a function's sources the traffic that was counted for it."""
    estimates = graph.functions[name].estimates
    estimates.values.pop("traffic")
    estimates.notes.append("No log tells its sources apart, so they share one duration.")
    sources = graph.links.sources[name]
    has_batches = any(getattr(graph.nodes[source.node].trigger, "batch_size", 1) > 1 for source in sources)
    if has_batches and "per_record_s" not in estimates.values:
        estimates.not_fitted("per_record_s", 0.0, "nothing shows what a further record takes; give --per-record")
    for source in (source for source in sources if not source.has_traffic()):
        if (counts := graph.counts.received.get(source.node)) is not None:
            _, prefix = graph.place_of(source.node)
            is_part_of_day = f"{prefix}traffic" in estimates.unknown
            estimates.fitted(f"{prefix}traffic", *graph.traffic_of(counts, name in graph.idle))
            estimates.unknown += ["traffic"] * is_part_of_day
        else:
            estimates.notes.append(f"No metric counts the requests from {source.triggers[0].source} alone.")
