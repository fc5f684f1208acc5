"""What AWS charges for, and its list prices in US dollars.

A new line of the bill is one entry in `METERS`. `Usage`, `Prices`, price files and the reference page follow from it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

SOURCES = {
    "Lambda": "https://aws.amazon.com/lambda/pricing/",
    "CloudWatch Logs": "https://aws.amazon.com/cloudwatch/pricing/",
    "SQS": "https://aws.amazon.com/sqs/pricing/",
    "API Gateway": "https://aws.amazon.com/api-gateway/pricing/",
    "Step Functions": "https://aws.amazon.com/step-functions/pricing/",
    "DynamoDB": "https://aws.amazon.com/dynamodb/pricing/",
}

DATE = "November 2026"
DEFAULT_REGION = "us-east-1"
ARCHITECTURES = ("x86_64", "arm64")

MB_PER_GB = 1_024
BYTES_PER_GB = 2**30
MONTH_S = 730 * 3_600.0  # a twelfth of a year, as in AWS's pricing calculator
PROVISIONED_ROUNDING_S = 300.0  # time held provisioned is rounded up to this
SNAPSTART_MINIMUM_S = 3 * 3_600.0  # each published version's cache is billed for at least this long
EXPRESS_STEP_S = 0.1  # an Express execution's time is rounded up to this
PLATFORM_LOG_BYTES = 267  # the START, END and REPORT lines of one invocation, in the text format


class Price(NamedTuple):
    """One price, as it is in us-east-1."""

    key: str  # its name in a price file
    usd: tuple[float, ...]  # for each monthly tier
    usage_type: str | None  # a pattern for "OFFER:USAGE_TYPE" in AWS's Price List. None if all Regions pay the same
    tier_ends: tuple[float, ...] = ()  # the monthly use at which each tier but the last ends

    @property
    def units(self) -> float:
        """How many units the price is for."""
        return 1e6 if "per_million" in self.key else 1

    @property
    def tier_ends_key(self) -> str:
        """The name of its tiers' ends in a price file."""
        section, _, name = self.key.partition(".")
        return f"{section}.tier_ends_gb_s" if name == "usd_per_gb_s" else f"{section}.tier_ends"


class Meter(NamedTuple):
    """One thing that AWS counts and charges for."""

    item: str  # its line of the bill
    label: str
    unit: str
    price: Price
    arm64: Price | None = None  # where that differs
    edge: Price | None = None  # on Lambda@Edge, where that differs
    free_tier: str | None = None  # a key of `FREE_TIER`
    is_held: bool = False  # it is charged by the clock, whatever the traffic

    @property
    def prices(self) -> list[Price]:
        return [price for price in (self.price, self.arm64, self.edge) if price]


_LOG_TIER_ENDS_GB = (10_240, 30_720, 51_200)

# The keys are the names of `Usage`.
# fmt: off
METERS = {
    "requests": Meter(
        "requests", "Requests", "requests",
        Price("usd_per_million_requests", (0.20,), "AWSLambda:Request"),
        edge=Price("edge_usd_per_million_requests", (0.60,), None),
        free_tier="free_requests",
    ),
    "on_demand_gb_s": Meter(
        "compute", "On-demand compute", "GB-s",
        Price("x86_64.usd_per_gb_s", (1.66667e-5, 1.5e-5, 1.33334e-5), "AWSLambda:Lambda-GB-Second", (6e9, 15e9)),
        arm64=Price(
            "arm64.usd_per_gb_s", (1.33334e-5, 1.20001e-5, 1.06667e-5), "AWSLambda:Lambda-GB-Second-ARM",
            (7.5e9, 18.75e9),
        ),
        edge=Price("edge_usd_per_gb_s", (5.001e-5,), None),
        free_tier="free_gb_s",
    ),
    "provisioned_held_gb_s": Meter(
        "provisioned_held", "Provisioned, held", "GB-s",
        Price("x86_64.provisioned_held_usd_per_gb_s", (4.1667e-6,), "AWSLambda:Lambda-Provisioned-Concurrency"),
        arm64=Price(
            "arm64.provisioned_held_usd_per_gb_s", (3.3334e-6,), "AWSLambda:Lambda-Provisioned-Concurrency-ARM"
        ),
        is_held=True,
    ),
    "provisioned_running_gb_s": Meter(
        "provisioned_running", "Provisioned, running", "GB-s",
        Price("x86_64.provisioned_running_usd_per_gb_s", (9.7222e-6,), "AWSLambda:Lambda-Provisioned-GB-Second"),
        arm64=Price(
            "arm64.provisioned_running_usd_per_gb_s", (7.7778e-6,), "AWSLambda:Lambda-Provisioned-GB-Second-ARM"
        ),
    ),
    "snapstart_cache_gb_s": Meter(
        "snapstart_cache", "SnapStart cache", "GB-s",
        Price("snapstart_cache_usd_per_gb_s", (1.5046e-6,), "AWSLambda:Lambda-SnapStart-Cached-GB-S"),
        is_held=True,
    ),
    "snapstart_restored_gb": Meter(
        "snapstart_restore", "SnapStart restores", "GB",
        Price("snapstart_restore_usd_per_gb", (1.397998e-4,), "AWSLambda:Lambda-SnapStart-Restored-GB"),
    ),
    "tmp_gb_s": Meter(
        "tmp", "/tmp above 512 MB", "GB-s",
        Price("tmp_usd_per_gb_s", (3.09e-8,), "AWSLambda:Lambda-Storage-GB-Second"),
    ),
    "log_gb": Meter(
        "logs", "CloudWatch Logs", "GB",
        Price("logs.usd_per_gb", (0.50, 0.25, 0.10, 0.05), "AmazonCloudWatch:VendedLog-Bytes", _LOG_TIER_ENDS_GB),
        free_tier="free_log_gb",
    ),
    "infrequent_log_gb": Meter(
        "infrequent_logs", "CloudWatch Logs, Infrequent Access", "GB",
        Price(
            "infrequent_logs.usd_per_gb", (0.25, 0.15, 0.075, 0.05), "AmazonCloudWatch:VendedLogIA-Bytes",
            _LOG_TIER_ENDS_GB,
        ),
    ),
    "sqs_requests": Meter(
        "sqs", "SQS", "requests",
        Price("sqs.usd_per_million", (0.40, 0.30, 0.24), "AWSQueueService:Requests-(RBP|Tier1)", (1e11, 2e11)),
        free_tier="free_sqs_requests",
    ),
    "sqs_fifo_requests": Meter(
        "sqs_fifo", "SQS FIFO", "requests",
        Price(
            "sqs_fifo.usd_per_million", (0.50, 0.40, 0.35), "AWSQueueService:Requests-FIFO-(RBP|Tier1)", (1e11, 2e11)
        ),
        free_tier="free_sqs_requests",
    ),
    "rest_api_requests": Meter(
        "rest_api", "API Gateway, REST", "requests",
        Price(
            "rest_api.usd_per_million", (3.50, 2.80, 2.38, 1.51), "AmazonApiGateway:ApiGatewayRequest",
            (333e6, 1e9, 2e10),
        ),
    ),
    "http_api_requests": Meter(
        "http_api", "API Gateway, HTTP", "requests",
        Price("http_api.usd_per_million", (1.00, 0.90), "AmazonApiGateway:ApiGatewayHttpRequest", (3e8,)),
    ),
    "transitions": Meter(
        "transitions", "Step Functions, Standard", "transitions",
        Price("transitions.usd_per_million", (25.0,), "AmazonStates:StateTransition"),
        free_tier="free_transitions",
    ),
    "express_requests": Meter(
        "express_requests", "Step Functions, Express requests", "requests",
        Price("express_requests.usd_per_million", (1.00,), "AmazonStates:StepFunctions-Request"),
    ),
    "express_gb_s": Meter(
        "express_duration", "Step Functions, Express duration", "GB-s",
        Price(
            "express_duration.usd_per_gb_s", (1.667e-5, 8.33e-6, 4.56e-6), "AmazonStates:StepFunctions-GB-Second",
            (3.6e6, 18e6),
        ),
    ),
    "write_units": Meter(
        "table_writes", "DynamoDB writes, on demand", "units",
        Price("table_writes.usd_per_million", (0.625,), "AmazonDynamoDB:WriteRequestUnits"),
    ),
    "read_units": Meter(
        "table_reads", "DynamoDB reads, on demand", "units",
        Price("table_reads.usd_per_million", (0.125,), "AmazonDynamoDB:ReadRequestUnits"),
    ),
    "write_unit_hours": Meter(
        "write_capacity", "DynamoDB write capacity", "unit-hours",
        Price("write_capacity.usd_per_unit_hour", (0.00065,), "AmazonDynamoDB:WriteCapacityUnit-Hrs"),
        free_tier="free_write_unit_hours",
        is_held=True,
    ),
    "read_unit_hours": Meter(
        "read_capacity", "DynamoDB read capacity", "unit-hours",
        Price("read_capacity.usd_per_unit_hour", (0.00013,), "AmazonDynamoDB:ReadCapacityUnit-Hrs"),
        free_tier="free_read_unit_hours",
        is_held=True,
    ),
}
# fmt: on
PRICES = {price.key: price for meter in METERS.values() for price in meter.prices}

# What a whole account gets for nothing each month.
FREE_TIER = {
    "free_requests": 1e6,
    "free_gb_s": 400_000.0,
    "free_log_gb": 5.0,
    "free_sqs_requests": 1e6,
    "free_transitions": 4_000.0,
    "free_write_unit_hours": 25 * MONTH_S / 3_600,
    "free_read_unit_hours": 25 * MONTH_S / 3_600,
}

# The other Regions for which a source was found. It gives only the first tier of Lambda's on-demand compute.
# https://github.com/alexcasalboni/aws-lambda-power-tuning has the same figures for x86_64, to two digits.
REGIONAL_PRICES: dict[str, dict[str, tuple[float, ...]]] = {
    "eu-central-1": {key: PRICES[key].usd for key in ("x86_64.usd_per_gb_s", "arm64.usd_per_gb_s")},
    "eu-south-1": {"x86_64.usd_per_gb_s": (1.95172e-5,), "arm64.usd_per_gb_s": (1.56138e-5,)},
    "me-south-1": {"x86_64.usd_per_gb_s": (2.06667e-5,), "arm64.usd_per_gb_s": (1.65334e-5,)},
    "me-central-1": {"x86_64.usd_per_gb_s": (2.06667e-5,), "arm64.usd_per_gb_s": (1.65334e-5,)},
    "af-south-1": {"x86_64.usd_per_gb_s": (2.21e-5,), "arm64.usd_per_gb_s": (1.768e-5,)},
    "ap-east-1": {"x86_64.usd_per_gb_s": (2.292e-5,), "arm64.usd_per_gb_s": (1.83e-5,)},
}

# Everything that a price file can set. A price with tiers is a tuple, and one without is a number.
LIST_ENTRIES: dict[str, Any] = {
    **{key: price.usd if price.tier_ends else price.usd[0] for key, price in PRICES.items()},
    **{price.tier_ends_key: price.tier_ends for price in PRICES.values() if price.tier_ends},
    **FREE_TIER,
}


class Rates(SimpleNamespace):
    """One section of a price list, such as `x86_64` or `sqs`."""

    @property
    def break_even(self) -> float:
        """For an architecture: the share of the time that provisioned concurrency must be busy to cost less."""
        discount = self.usd_per_gb_s[0] - self.provisioned_running_usd_per_gb_s
        return self.provisioned_held_usd_per_gb_s / discount if discount > 0 else math.inf


@dataclass(frozen=True, init=False, repr=False)
class Prices:
    """A price list, with its date and Region. Its attributes are the keys of a price file.

    `Prices()` is the list for us-east-1, and `Prices.of(region)` that for another Region. `load_prices` reads your own.

    Examples
    --------
    >>> Prices().region, Prices().usd_per_million_requests
    ('us-east-1', 0.2)
    >>> Prices.of("af-south-1").x86_64.usd_per_gb_s
    (2.21e-05,)
    """

    date: str
    region: str
    entries: Mapping[str, Any]
    borrowed: frozenset[str]  # the prices that are us-east-1's, because the Region's own are not known

    def __init__(
        self,
        date: str = DATE,
        region: str = DEFAULT_REGION,
        *,
        entries: Mapping[str, Any] = LIST_ENTRIES,
        borrowed: frozenset[str] = frozenset(),
        **changes: float,
    ) -> None:
        if unknown := changes.keys() - entries.keys():
            raise TypeError(f"Prices has no {min(unknown)!r}; use load_prices to change the entries of a section")
        self.__dict__.update(date=date, region=region, entries={**entries, **changes}, borrowed=borrowed)

    @classmethod
    def of(cls, region: str) -> "Prices":
        """The list prices of a Region. For a Region that has none here they are us-east-1's, as `region` then says."""
        return regional(region, DATE, REGIONAL_PRICES[region]) if region in REGIONAL_PRICES else cls()

    def __getattr__(self, name: str) -> Any:
        if name in LIST_ENTRIES:
            return self.entries[name]
        if keys := [key for key in LIST_ENTRIES if key.startswith(f"{name}.")]:
            return Rates(**{key.partition(".")[2]: self.entries[key] for key in keys})
        raise AttributeError(f"Prices has no {name!r}")

    def __hash__(self) -> int:
        return hash((self.date, self.region, *self.entries.values()))

    def __repr__(self) -> str:
        return f"Prices(date={self.date!r}, region={self.region!r})"

    def tiers(self, price: Price) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The price in each tier, and the use at which each tier ends. The last price holds for all later tiers."""
        usd = self.entries[price.key]
        return (usd, self.entries[price.tier_ends_key]) if price.tier_ends else ((usd,), ())


def regional(region: str, date: str, known: Mapping[str, Any]) -> Prices:
    """A price list with the entries that are known for a Region, and us-east-1's for the rest."""
    lacking = {key for key, price in PRICES.items() if price.usage_type and key not in known}
    borrowed = frozenset(() if region == DEFAULT_REGION else lacking)
    return Prices(date, region, entries={**LIST_ENTRIES, **known}, borrowed=borrowed)


LIST_PRICES = Prices()
