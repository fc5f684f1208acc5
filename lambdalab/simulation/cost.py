"""From totals of use to a bill."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lambdalab.aws.prices import ARCHITECTURES, DEFAULT_REGION, LIST_PRICES, METERS, Price, Prices
from lambdalab.support.errors import InputError, unknown

if TYPE_CHECKING:
    import pandas as pd

ITEMS = {meter.item: meter for meter in METERS.values()}  # the lines of a bill, in order

# The parts of a meter that the free tier does not cover: what ran while the function had provisioned concurrency.
_NEVER_FREE = {"requests": ("provisioned_requests", "spillover_requests"), "on_demand_gb_s": ("spillover_gb_s",)}
_HELD = {name for name, meter in METERS.items() if meter.is_held}
_QUANTITIES = dict.fromkeys([*METERS, *(part for parts in _NEVER_FREE.values() for part in parts)])


@dataclass(frozen=True, init=False)
class Usage:
    """What one function, table or workflow used: a quantity for each meter, given by name and read as an attribute.

    The page *Prices* lists the meters. A GB-second is configured memory (1,024 MB to the GB) times billed time.
    `provisioned_requests` is the part of `requests` that ran on provisioned concurrency. `spillover_requests` and
    `spillover_gb_s` are the parts of `requests` and `on_demand_gb_s` that ran on demand while the function had
    provisioned concurrency. These three get no free tier. With `edge`, it all ran on Lambda@Edge.

    Examples
    --------
    >>> Usage(requests=100, on_demand_gb_s=12.5).scaled(2).on_demand_gb_s
    25.0
    """

    architecture: str
    edge: bool
    meters: Mapping[str, float]  # those that are above 0

    def __init__(
        self,
        architecture: str = "x86_64",
        *,
        edge: bool = False,
        meters: Mapping[str, float] | None = None,
        **quantities: float,
    ) -> None:
        if architecture not in ARCHITECTURES:
            raise InputError(f"architecture: must be x86_64 or arm64, not {architecture!r}")
        quantities = {**(meters or {}), **quantities}
        for name, quantity in quantities.items():
            if name not in _QUANTITIES:
                raise InputError(f"{name}: {unknown('meter', name, _QUANTITIES)}")
            if not 0 <= quantity < math.inf:
                raise InputError(f"{name}: must be a finite number, at least 0, not {quantity}")
        used = {name: quantities[name] for name in _QUANTITIES if quantities.get(name)}
        self.__dict__.update(architecture=architecture, edge=edge, meters=used)
        if used.get("provisioned_requests", 0) > used.get("requests", 0):
            raise InputError("provisioned_requests: is a part of requests, so it cannot be larger")

    def __getattr__(self, name: str) -> float:
        if name not in _QUANTITIES:
            raise AttributeError(f"Usage has no meter {name!r}")
        return self.meters.get(name, 0)

    def __hash__(self) -> int:
        return hash((self.architecture, self.edge, *self.meters.items()))

    def replace(self, architecture: str | None = None, **quantities: float) -> Usage:
        """A copy with another architecture, or other quantities."""
        return Usage(architecture or self.architecture, edge=self.edge, meters=self.meters, **quantities)

    def _times(self, factors: Mapping[str, float]) -> Usage:
        if set(factors.values()) <= {1}:
            return self
        meters = {name: quantity * factors.get(name, 1) for name, quantity in self.meters.items()}
        return Usage(self.architecture, edge=self.edge, meters=meters)

    def scaled(self, factor: float) -> Usage:
        """The same use, `factor` times over: `MONTH_S / span_s` turns a span into a month."""
        return self._times(dict.fromkeys(self.meters, factor))

    def with_traffic(self, factor: float) -> Usage:
        """The use with `factor` times the traffic. What is charged by the clock stays as it is."""
        return self._times({name: factor for name in self.meters if name not in _HELD})

    def resized(self, memory_factor: float, duration_factor: float = 1) -> Usage:
        """The use at `memory_factor` times the memory, if each invocation then takes `duration_factor` as long."""
        running = ("on_demand_gb_s", "spillover_gb_s", "provisioned_running_gb_s")
        stored = ("provisioned_held_gb_s", "snapstart_cache_gb_s", "snapstart_restored_gb")
        factors = dict.fromkeys(running, memory_factor * duration_factor) | dict.fromkeys(stored, memory_factor)
        return self._times(factors | {"tmp_gb_s": duration_factor})

    @classmethod
    def mean(cls, usages: Sequence[Usage]) -> Usage:
        """The average of several runs of one function, table or workflow."""
        used = {name for one in usages for name in one.meters}
        means = {name: sum(one.meters.get(name, 0) for one in usages) / len(usages) for name in used}
        return cls(usages[0].architecture, edge=usages[0].edge, meters=means)

    @property
    def provisioned_busy_share(self) -> float:
        """How much of the provisioned concurrency that was held was running."""
        return self.provisioned_running_gb_s / self.provisioned_held_gb_s

    def cost_usd(self, prices: Prices) -> float:
        """The price of this use, were it all that the account had."""
        return total_usd({"": self}, prices)


def _lines(usages: Mapping[str, Usage]) -> list[tuple[str, str]]:
    """Each owner, with each meter that it used."""
    return [(owner, name) for owner, usage in usages.items() for name in usage.meters if name in METERS]


def _price_of(usage: Usage, name: str) -> Price:
    meter = METERS[name]
    if usage.edge and meter.edge:
        return meter.edge
    return meter.arm64 if usage.architecture == "arm64" and meter.arm64 else meter.price


def charges(
    usages: Mapping[str, Usage], prices: Prices = LIST_PRICES, free_tier: bool = False
) -> dict[str, dict[str, float]]:
    """US dollars by owner and line item. Every owner has every item, at 0 if it was not used.

    Tiers and the free tier are monthly and belong to the account, so pass a month's use of all that is in it.
    Each owner gets a share of both in proportion to its use.

    Examples
    --------
    >>> month = {"api": Usage(requests=3e6, on_demand_gb_s=540_000)}
    >>> round(sum(charges(month, free_tier=True)["api"].values()), 2)
    2.73
    """
    free = _free_quantities(usages, prices) if free_tier else {}
    paid: dict[Price, dict[tuple[str, str], float]] = defaultdict(dict)
    for owner, name in _lines(usages):
        quantity = usages[owner].meters[name] - free.get((owner, name), 0)
        paid[_price_of(usages[owner], name)][owner, name] = quantity
    costs = {owner: dict.fromkeys(ITEMS, 0.0) for owner in usages}
    for price, quantities in paid.items():
        rate = _mean_rate(*prices.tiers(price), sum(quantities.values()))
        for (owner, name), quantity in quantities.items():
            costs[owner][METERS[name].item] = quantity * rate / price.units
    return costs


def total_usd(usages: Mapping[str, Usage], prices: Prices = LIST_PRICES, free_tier: bool = False) -> float:
    """The sum of `charges`."""
    return sum(sum(items.values()) for items in charges(usages, prices, free_tier).values())


def bill(usages: Mapping[str, Usage], prices: Prices = LIST_PRICES, free_tier: bool = False) -> pd.DataFrame:
    """The price of a month's use, with a row for each line item. The column `function` names who used it.

    Examples
    --------
    >>> bill({"api": Usage(requests=3e6, on_demand_gb_s=540_000)}).round(2)
      function      item   quantity      unit  cost_usd
    0      api  requests  3000000.0  requests       0.6
    1      api   compute   540000.0      GB-s       9.0
    """
    import pandas as pd

    costs = charges(usages, prices, free_tier)
    rows = []
    for owner, name in _lines(usages):
        meter = METERS[name]
        rows.append((owner, meter.item, usages[owner].meters[name], meter.unit, costs[owner][meter.item]))
    table = pd.DataFrame(rows, columns=["function", "item", "quantity", "unit", "cost_usd"])
    return table.astype({"quantity": float, "cost_usd": float})


def prices_used(usages: Mapping[str, Usage], prices: Prices, region: str | None = None) -> str:
    """Says which prices a bill rests on, and where they are not those of `region`, in which it all runs."""
    sentence = f"Prices: {prices.region}, {prices.date}."
    if region not in (None, DEFAULT_REGION) and prices.region == DEFAULT_REGION:
        return f"{sentence} They are not those of {region}: give AWS's Price List files for it as the prices."
    borrowed = {name for owner, name in _lines(usages) if _price_of(usages[owner], name).key in prices.borrowed}
    if labels := [meter.label for name, meter in METERS.items() if name in borrowed]:
        return f"{sentence} These lines are at the prices of {DEFAULT_REGION}: {'; '.join(labels)}."
    return sentence


def _free_quantities(usages: Mapping[str, Usage], prices: Prices) -> dict[tuple[str, str], float]:
    """What the free tier covers of each owner's meters."""
    eligible: dict[str, dict[tuple[str, str], float]] = defaultdict(dict)
    for owner, name in _lines(usages):
        usage, meter = usages[owner], METERS[name]
        if meter.free_tier and not (usage.edge and meter.edge):
            excluded = sum(getattr(usage, part) for part in _NEVER_FREE.get(name, ()))
            eligible[meter.free_tier][owner, name] = max(usage.meters[name] - excluded, 0)
    free: dict[tuple[str, str], float] = {}
    for key, quantities in eligible.items():
        allowance, used = prices.entries[key], sum(quantities.values())
        share = allowance / used if used > allowance else 1
        free |= {line: share * quantity for line, quantity in quantities.items()}
    return free


def _mean_rate(rates: Sequence[float], tier_ends: Sequence[float], amount: float) -> float:
    """The price of a unit, averaged over the tiers that `amount` reaches."""
    so_far_usd, start = 0.0, 0.0
    for rate, end in zip(rates[:-1], tier_ends, strict=False):
        if amount <= end:
            break
        so_far_usd += (end - start) * rate
        start = end
    else:
        rate = rates[-1]
    return (so_far_usd + (amount - start) * rate) / amount if start else rate


def if_idle_usd(items_usd: Mapping[str, float], busy_share: float) -> float:
    """The price of a month's items if its traffic comes for only this share of each day. What is held stays."""
    held_usd = sum(usd for item, usd in items_usd.items() if ITEMS[item].is_held)
    return held_usd + min(busy_share, 1) * (sum(items_usd.values()) - held_usd)
