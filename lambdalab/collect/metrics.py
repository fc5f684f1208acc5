"""The CloudWatch metrics of each resource, as `aws cloudwatch get-metric-data` gives them."""

import math

from lambdalab.aws import cfn
from lambdalab.collect.client import Aws
from lambdalab.collect.inventory import Inventory, ResourceKey
from lambdalab.collect.period import TimeRange
from lambdalab.collect.series import Series, account_series, resource_series

USD_PER_METRIC = 0.01 / 1_000  # https://aws.amazon.com/cloudwatch/pricing/
_POINTS_PER_PAGE = 100_800


def wanted_series(inventory: Inventory) -> list[list[Series]]:
    """What to ask for, in one list for each resource. The first is the concurrency of the whole Region."""
    groups = [account_series()]
    for key, dimensions in inventory.dimensions.items():
        aliases = _provisioned_aliases(inventory, key) if key.type == cfn.FUNCTION else []
        alias = aliases[0] if len(aliases) == 1 else None  # the series of several cannot be added up
        groups.append(resource_series(key.type, key.name, inventory.id_of(key), dimensions, alias))
    return groups


def _provisioned_aliases(inventory: Inventory, function: ResourceKey) -> list[str]:
    aliases = (inventory.resources[key]["Properties"] for key in inventory.keys("Lambda::Alias"))
    own = (alias for alias in aliases if alias["FunctionName"] == inventory.ref(function))
    return [alias["Name"] for alias in own if "ProvisionedConcurrencyConfig" in alias]


def most_usd(group: list[Series], period: TimeRange) -> float:
    """The price if every period has a point, and every page is charged as a request of its own."""
    pages = math.ceil(len(group) * (period.until_s - period.since_s) / period.step_s / _POINTS_PER_PAGE)
    return pages * len(group) * USD_PER_METRIC


def fetch_series(aws: Aws, group: list[Series], period: TimeRange) -> list[Series]:
    """The series with their points, but for any that CloudWatch could not give whole."""
    queries = []
    found: dict[str, Series] = {}
    for number, series in enumerate(group):
        dimensions = [{"Name": name, "Value": value} for name, value in series["Dimensions"].items()]
        metric = {"Namespace": series["Namespace"], "MetricName": series["MetricName"], "Dimensions": dimensions}
        statistic = {"Metric": metric, "Period": period.step_s, "Stat": series["Stat"]}
        queries.append({"Id": f"m{number}", "MetricStat": statistic})
        found[f"m{number}"] = series | {"Period": period.step_s, "Timestamps": [], "Values": []}
    request = {"StartTime": period.since_s, "EndTime": period.until_s, "ScanBy": "TimestampAscending"}
    failed = set()
    for result in aws.items("cloudwatch", "GetMetricData", "MetricDataResults", MetricDataQueries=queries, **request):
        found[result["Id"]]["Timestamps"] += [round(time.timestamp()) for time in result.get("Timestamps", ())]
        found[result["Id"]]["Values"] += [round(value, 3) for value in result.get("Values", ())]
        if result.get("StatusCode") in ("InternalError", "Forbidden"):
            failed.add(result["Id"])
    return [series for name, series in found.items() if name not in failed]
