"""What handlers share outside Lambda: a database, a DynamoDB table, or another service."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from lambdalab.aws import limits
from lambdalab.model.base import FieldError, Model
from lambdalab.model.steps import Endpoint
from lambdalab.model.triggers import Keys

Capacity = Annotated[float, Field(ge=1, le=1e9)]  # units a second


class Proxy(Model):
    """A pool in front of a dependency, as RDS Proxy is. A call borrows a connection, and waits if none is free.

    Examples
    --------
    >>> pooled = Dependency(connections=100, proxy=Proxy(borrow_timeout_s=5))
    """

    borrow_timeout_s: float = Field(
        default=limits.PROXY_BORROW_TIMEOUT_S,
        ge=0,
        le=3_600,  # AWS's earlier limit, which a proxy from that time and its scenario may still have
        description="A call that has waited this long fails. AWS now allows 300 s at most.",
    )


class Table(Model):
    """The capacity of a DynamoDB table. With `write_units` or `read_units` it is provisioned, and otherwise on demand.

    Examples
    --------
    >>> orders = Dependency(latency_s=0.005, table=Table(write_units=100, read_units=100))
    >>> one_hot_key = Dependency(latency_s=0.005, table=Table(keys=[8, 1, 1]))
    """

    write_units: Capacity | None = Field(default=None, description="Provisioned write capacity, in units a second.")
    read_units: Capacity | None = Field(default=None, description="Provisioned read capacity, in units a second.")
    keys: Keys = Field(
        default=None,
        description="Partition keys: a number of equally busy ones, or a weight for each. "
        "Unset: so many that no key reaches its own limit.",
    )
    warm_write_units: Capacity = Field(
        default=limits.TABLE_WARM_WRITE_UNITS,
        description="On demand: the write units a second that it takes at once, which AWS calls its warm throughput.",
    )
    warm_read_units: Capacity = Field(
        default=limits.TABLE_WARM_READ_UNITS, description="On demand: the read units a second that it takes at once."
    )
    max_write_units: Capacity = Field(
        default=limits.TABLE_MAX_UNITS,
        description="On demand: the most write units a second, from `OnDemandThroughput` or the account's quota.",
    )
    max_read_units: Capacity = Field(
        default=limits.TABLE_MAX_UNITS, description="On demand: the most read units a second."
    )

    @model_validator(mode="after")
    def _has_one_capacity_mode(self) -> Self:
        on_demand_keys = [key for key in self.settings() if key.startswith(("warm_", "max_"))]
        if self.is_provisioned() and on_demand_keys:
            raise FieldError(on_demand_keys[0], "is for an on-demand table, and this one is provisioned", "remove it")
        return self

    def is_provisioned(self) -> bool:
        """Whether its capacity is provisioned, and not on demand."""
        return self.write_units is not None or self.read_units is not None

    def limiting_key(self, units: str) -> str:
        """The key whose value is the table's capacity for "write_units" or "read_units", before any growth."""
        if self.is_provisioned():
            return units
        return min(f"max_{units}", f"warm_{units}", key=lambda key: getattr(self, key))


class Dependency(Endpoint):
    """A service that is shared by every step that `uses` it. A caller that gives up does not cancel its work.

    Examples
    --------
    >>> db = Dependency(latency_s=0.02, workers=16, connections=100)
    """

    workers: int | None = Field(
        default=None, ge=1, le=10**9, description="Calls served at once; the rest wait in order. Unset: no limit."
    )
    connections: int | None = Field(
        default=None, ge=0, le=10**9, description="The most connections. A try that needs more fails. Unset: no limit."
    )
    connections_per_environment: int = Field(
        default=1,
        ge=1,
        le=10_000,
        description="The connections that each environment opens. It keeps them until it is removed or reset.",
    )
    proxy: Proxy | None = Field(
        default=None, description="With a proxy, each call borrows one connection, and environments keep none."
    )
    table: Table | None = Field(default=None, description="Makes it a DynamoDB table. `{}` is one on demand.")

    def __init__(self, /, *unnamed: Any, **fields: Any) -> None:
        if isinstance(fields.get("proxy"), bool):
            fields["proxy"] = {} if fields["proxy"] else None
        super().__init__(*unnamed, **fields)

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if self.table and (self.proxy or self.connections is not None):
            raise FieldError(
                "table", "a DynamoDB table has no limit on connections, and no proxy", "remove that setting"
            )
        if not self.proxy and self.connections and self.connections_per_environment > self.connections:
            raise FieldError("connections_per_environment", f"is above connections, {self.connections}", "lower it")
        return self
