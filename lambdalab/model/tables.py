"""How steps and streams are wired to DynamoDB tables."""

from collections.abc import Callable, Mapping

from lambdalab.model.application import Functions, links, stream_readers
from lambdalab.model.base import FieldError
from lambdalab.model.dependencies import Dependency
from lambdalab.support.errors import unknown

UNITS = ("write_units", "read_units")


def check_tables(
    functions: Functions, dependencies: Mapping[str, Dependency], path_of: Callable[[str, str], str]
) -> None:
    """Refuses units and streams that have no table, and units for which a provisioned table has no capacity."""
    tables = {name: dependency.table for name, dependency in dependencies.items() if dependency.table}
    for name, readers in stream_readers(functions).items():
        if name not in tables:
            reason = unknown("table", name, tables) if tables else f"add a dependency {name!r} that has a table"
            raise FieldError(f"functions.{path_of(readers[0], 'trigger.table')}", reason)
    for name, function in functions.items():
        for index, step in enumerate(function.steps):
            table = tables.get(step.uses or "")
            for units in UNITS:
                if not getattr(step, units):
                    continue
                place = "functions." + path_of(name, f"steps.{index}.{units}")
                if table is None and (step.uses is None or step.uses in dependencies):
                    raise FieldError(place, "needs `uses` to name a dependency that has a table", "add `table = {}`")
                if table and table.is_provisioned() and getattr(table, units) is None:
                    raise FieldError(f"dependencies.{step.uses}.table.{units}", f"is required, since {place} is set")


def unknown_units(
    functions: Functions, dependencies: Mapping[str, Dependency], path_of: Callable[[str, str], str]
) -> list[str]:
    """The dotted path of `write_units`, for each step that uses a table and states neither kind of unit."""
    return [
        path_of(link.source, f"steps.{link.index}.write_units")
        for link in links(functions)
        if link.kind == "uses" and dependencies[link.target].table and not link.step.states_units()
    ]
