"""Joins the fitted functions. The template says who can send to whom, and the counts say how many for each request."""

from lambdalab.fitting.application.authorizers import connect_authorizers
from lambdalab.fitting.application.graph import Graph
from lambdalab.fitting.application.senders import connect_senders
from lambdalab.fitting.application.sources import split_traffic
from lambdalab.fitting.application.steps import write_steps
from lambdalab.fitting.application.tables import connect_table
from lambdalab.fitting.application.workflows import connect_workflow


def connect(graph: Graph) -> None:
    """Workflows and tables come first, since no sender need be found for a source that one of them feeds."""
    for name in graph.functions:
        if len(graph.links.sources[name]) > 1:
            split_traffic(graph, name)
    for workflow in graph.template.workflows.values():
        connect_workflow(graph, workflow)
    for table in graph.template.tables:
        connect_table(graph, table)
    connect_senders(graph)
    connect_authorizers(graph)
    write_steps(graph)
