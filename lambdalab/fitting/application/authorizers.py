"""The calls that an API makes to its Lambda authorizer."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from scipy.optimize import brentq

from lambdalab.fitting.application.attribution import OUTSIDE_SHARE
from lambdalab.fitting.application.graph import Graph
from lambdalab.model.function import function_of
from lambdalab.model.gateway import MAX_TOKENS


def connect_authorizers(graph: Graph) -> None:
    """An API calls its authorizer, so that it gets the traffic of the routes and can fail their requests."""
    guarded: dict[str, dict[str, float]] = defaultdict(dict)  # the cache's seconds, by authorizer and route
    for node, source in graph.sources.items():
        trigger = next(iter(source.triggers), None)
        if trigger and trigger.authorizer in graph.node_of and _has_counted_traffic(graph, node):
            cache_s = trigger.wiring["trigger.authorizer.cache_s"].value
            guarded[graph.node_of[trigger.authorizer]][node] = cache_s
    for authorizer, routes in guarded.items():
        if _has_counted_traffic(graph, authorizer):
            _connect_authorizer(graph, authorizer, routes)


def _connect_authorizer(graph: Graph, authorizer: str, cache_s: Mapping[str, float]) -> None:
    """`cache_s` has each source that it guards. Calls beyond their requests, such as denied ones, stay its own."""
    calls = np.nansum(graph.counts.calm(graph.counts.received[authorizer]))
    requests = np.nansum([graph.counts.calm(graph.counts.received[node]) for node in cache_s], axis=0)
    if not calls or (not any(cache_s.values()) and calls < (1 - OUTSIDE_SHARE) * requests.sum()):
        graph.notes.append(f"{authorizer} ran less often than its API would call it, so it keeps its own traffic.")
        return
    for node in cache_s:
        estimates, prefix = graph.place_of(node)
        estimates.fitted(f"{prefix}trigger.authorizer.function", authorizer, "the counts agree with the template")
        if cache_s[node]:
            tokens = _tokens(calls, requests, cache_s[node] / graph.counts.period_s)
            reason = "this many give today's calls of the authorizer, but more traffic may bring more"
            estimates.guessed(f"{prefix}trigger.authorizer.tokens", tokens, reason)
    outside_share = 1 - requests.sum() / calls
    graph.feed(authorizer, [function_of(node) for node in cache_s], outside_share * (outside_share > OUTSIDE_SHARE))


def _has_counted_traffic(graph: Graph, node: str) -> bool:
    """Whether a source's requests are counted, and come from outside the application."""
    return node in graph.counts.received and graph.has_own_traffic(node)


def _tokens(calls: float, requests: np.ndarray, cache_periods: float) -> int:
    """How many equally busy tokens miss an authorizer's cache `calls` times, given the requests of each period."""

    def extra_misses(tokens: float) -> float:  # after each miss, a token's requests are hits until its entry expires
        return (requests / (1 + requests * cache_periods / tokens)).sum() - calls

    if extra_misses(MAX_TOKENS) <= 0:
        return MAX_TOKENS
    return 1 if extra_misses(1) >= 0 else round(brentq(extra_misses, 1, MAX_TOKENS))
