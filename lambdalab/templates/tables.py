"""The capacity of DynamoDB tables."""

from collections.abc import Iterator

from lambdalab.aws import cfn, limits
from lambdalab.model.unread import UnreadLimit
from lambdalab.templates.description import Settings
from lambdalab.templates.properties import unread_limit
from lambdalab.templates.resources import Resource
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import as_number, text_of

# Where a request's use of an on-demand table is not stated, it is taken to be no more write units than this.
MOST_UNITS_PER_REQUEST = 10

# The paths of each setting: in a table, and in a global table.
_PROVISIONED: dict[str, tuple[str, ...]] = {
    "write_units": (
        "ProvisionedThroughput.WriteCapacityUnits",
        "WriteProvisionedThroughputSettings.WriteCapacityAutoScalingSettings.MaxCapacity",
    ),
    "read_units": ("ProvisionedThroughput.ReadCapacityUnits", "ReadProvisionedThroughputSettings.ReadCapacityUnits"),
}
_ON_DEMAND = {
    "max_write_units": (
        "OnDemandThroughput.MaxWriteRequestUnits",
        "WriteOnDemandThroughputSettings.MaxWriteRequestUnits",
    ),
    "max_read_units": ("OnDemandThroughput.MaxReadRequestUnits", "ReadOnDemandThroughputSettings.MaxReadRequestUnits"),
    "warm_write_units": ("WarmThroughput.WriteUnitsPerSecond",),
    "warm_read_units": ("WarmThroughput.ReadUnitsPerSecond",),
}


class Tables:
    """The settings of each table. One that is scaled is given the most that it can be scaled to."""

    def __init__(self, stack: Stack) -> None:
        self.settings = {table: _capacity(table) for table in stack.of(cfn.TABLE)}
        self._scaled: dict[Resource, Resource] = {}
        for scalable in stack.of(cfn.SCALABLE):
            name, dimension = text_of(scalable["ResourceId"]), text_of(scalable["ScalableDimension"])
            if dimension.startswith("dynamodb:table:") and (
                table := stack.find(name.removeprefix("table/"), cfn.TABLE)
            ):
                key = "read_units" if "Read" in dimension else "write_units"
                self.settings[table][key] = scalable.get("MaxCapacity").read(as_number)
                self._scaled[table] = scalable

    def safe_per_s(self, table: Resource) -> float:
        """The requests a second that it takes whatever they do: none, unless it is on demand with no maximum."""
        stated = [key for key, one in self.settings[table].items() if one.value is not None and "warm" not in key]
        return 0 if stated else limits.TABLE_WARM_WRITE_UNITS / MOST_UNITS_PER_REQUEST

    def limits(self, table: Resource) -> Iterator[UnreadLimit]:
        name, settings = table.label, self.settings[table]
        place = next((one.place for one in settings.values() if one.stated), table.place)
        supply = f'State the units in each function, as in steps = [{{ uses = "{name}", write_units = 1 }}]'
        what = "The table throttles calls above its capacity, and no template says how many units a request uses"
        yield unread_limit(name, what, place, supply, safe_per_s=self.safe_per_s(table))
        for key, one in settings.items():
            if not one.known:
                what = f"The table's capacity is unknown, as {one.value.reason}"
                yield unread_limit(f"dependencies.{name}.table.{key}", what, one.place, "Give that key")
        if scalable := self._scaled.get(table):
            what = "Auto scaling takes minutes to raise a table's capacity, and the most that it allows is simulated"
            yield unread_limit(scalable.label, what, scalable.place)


def _capacity(table: Resource) -> Settings:
    def read(paths: dict[str, tuple[str, ...]]) -> Settings:
        found = {key: table.get(next(filter(table.has, own), own[0])).read(as_number) for key, own in paths.items()}
        return {key: one.holding(None) if one.value in (-1, 0) or not one.stated else one for key, one in found.items()}

    provisioned = read(_PROVISIONED)
    if table["BillingMode"] == "PAY_PER_REQUEST" or all(one.value is None for one in provisioned.values()):
        return read(_ON_DEMAND)
    mode = table.get("BillingMode")
    return provisioned if mode.known or not mode.stated else dict.fromkeys(provisioned, mode)
