"""Limits that a template has and that a simulation leaves out. No verdict is sure while the traffic can meet one."""

from collections.abc import Mapping

from pydantic import Field

from lambdalab.model.base import Model


class UnreadLimit(Model):
    """A resource or property that can limit, delay or drop a request, and is not simulated.

    Examples
    --------
    >>> firewall = UnreadLimit(name="Firewall", what="A web ACL can refuse requests.", functions=["api"])
    >>> firewall.may_bind({"api": 5}), firewall.may_bind({"worker": 5})
    (True, False)
    """

    name: str = Field(description="`RESOURCE.PROPERTY`, or a resource. `needs` and `ignore_limits` use this name.")
    what: str = Field(description="What it can do to a request.")
    functions: tuple[str, ...] = Field(default=(), description="The functions that it can affect. Unset: all of them.")
    supply: str = Field(default="", description="What to write in the scenario file to settle it.")
    safe_per_s: float = Field(
        default=0.0,
        ge=0,
        description="The limit is not reached while its functions together get at most this many requests a second.",
    )
    file: str | None = Field(default=None, description="The file that declares it.")
    line: int | None = Field(default=None, description="Its line in that file.")

    def may_bind(self, requests_per_s: Mapping[str, float]) -> bool:
        """Whether it can affect this traffic, which is given for each function."""
        return sum(requests_per_s.get(name, 0) for name in self.functions or requests_per_s) > self.safe_per_s
