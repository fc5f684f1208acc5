"""Which functions read and write a DynamoDB table, and how much for each request."""

from lambdalab.aws import cfn
from lambdalab.fitting.application.attribution import attribute
from lambdalab.fitting.application.graph import Graph
from lambdalab.fitting.application.steps import count_setting, tidy
from lambdalab.model.function import function_of
from lambdalab.model.steps import Step
from lambdalab.support.formats import percent


def connect_table(graph: Graph, table: str) -> None:
    """A step for each function's reads and writes. It takes no time, since the logged duration holds the wait."""
    users = [name for limit in graph.template.unread if limit.name == table for name in limit.functions]
    handled = {name: graph.counts.handled[name] for name in users if graph.can_take_steps(name)}
    resource = next(one for one in graph.template.resources if one.type == cfn.TABLE and one.label == table)
    read, written, writes = (
        graph.counts.of_resource(resource, metric)
        for metric in ("ConsumedReadCapacityUnits", "ConsumedWriteCapacityUnits", "Writes")
    )
    if read is None or written is None:
        if users:
            graph.notes.append(
                f"To fit the use of {table}, export its ConsumedReadCapacityUnits and ConsumedWriteCapacityUnits."
            )
        return
    if not read.any() and not written.any():
        graph.unused_tables.append(table)
        return
    readers = [node for node in graph.sources if getattr(graph.nodes[node].trigger, "table", None) == table]
    # The requests of its stream's readers are its writes, so they would seem to explain them all.
    writers = {
        name: counts for name, counts in handled.items() if not any(graph.leads_to(one, name) for one in readers)
    }
    used = {
        "read_units": attribute(graph.counts.calm(read), handled),
        "write_units": attribute(graph.counts.calm(written), writers),
    }
    for (key, found), consumed in zip(used.items(), (read, written), strict=True):
        if consumed.any() and found.outside_share:
            share = percent(found.outside_share)
            graph.notes.append(f"No function accounts for {share} of the {key.replace('_', ' ')} of {table}.")
            return  # so the table stays a limit that is not simulated
    units_per_write = written.sum() / writes.sum() if writes is not None and writes.any() else None
    for name, units in used["read_units"].per_request.items():
        graph.steps[name].append(Step(uses=table, read_units=tidy(units)))
    for name, units in used["write_units"].per_request.items():
        count = units / units_per_write if units_per_write else 1
        graph.steps[name].append(Step(uses=table, write_units=tidy(units / count), **count_setting(count)))
    for name in users:
        if name in handled and not any(name in found.per_request for found in used.values()):
            graph.steps[name].append(Step(uses=table, read_units=0))
    graph.unconfirmed |= {name for found in used.values() if not found.confirmed for name in found.per_request}
    for node in readers if units_per_write else ():
        if function_of(node) in graph.functions:
            graph.feed(node, used["write_units"].per_request)
            graph.fed.add(node)
