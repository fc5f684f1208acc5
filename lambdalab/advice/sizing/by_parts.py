"""The sizing of applications, part by part. Parts that do not overlap are sized side by side.

A function is sized on only the flows that pass through it. The whole application is tried at the end. If its parts
turn out to affect each other, it is sized again in one piece.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from lambdalab.advice.parts import scenario_of
from lambdalab.advice.sizing.application import ApplicationSizing, Asked
from lambdalab.simulation.cost import charges
from lambdalab.simulation.workers import in_order

Sharing = Sequence[Collection[str]]  # groups of sources that affect each other, and so are simulated together


def size_all(applications: Sequence[ApplicationSizing], asked: Asked) -> list[ApplicationSizing]:
    """The applications, with every function, table and workflow decided."""
    sharings = [_sharing(one) for one in applications]
    pieces = [list(_pieces(one, sharing)) for one, sharing in zip(applications, sharings, strict=True)]
    tasks = [
        partial(_with_functions_sized, piece, sharing)
        for own_pieces, sharing in zip(pieces, sharings, strict=True)
        for piece in own_pieces
    ]
    sized = iter(in_order(tasks, asked.jobs))
    return [
        _finished(application, [next(sized) for _ in own_pieces], sharing)
        for application, own_pieces, sharing in zip(applications, pieces, sharings, strict=True)
    ]


def _sharing(application: ApplicationSizing) -> Sharing:
    """The users of each limit that is often met today; or all of the application, if parts would save nothing."""
    scenario = application.scenario
    if application.lacks or len(scenario.nodes) == 1 or application.has_no_target:
        return [application.names]
    return [limit.users for limit in application.judge.contended({})]


def _pieces(application: ApplicationSizing, sharing: Sharing) -> Iterator[ApplicationSizing]:
    """The application in pieces that have no function in common."""
    graph, scenario = application.experiment.graph, application.scenario
    with_all_their_load = [*sharing, *([name] for name in (*scenario.functions, *scenario.workflows))]
    left = set(scenario.functions)
    for name in scenario.functions:
        if name in left:
            left -= (part := graph.through([name], with_all_their_load))
            is_whole = part.issuperset(scenario.functions)
            own = scenario_of(scenario, part)
            yield application if is_whole else ApplicationSizing(own, application.asked, own.functions)


def _with_functions_sized(piece: ApplicationSizing, sharing: Sharing) -> ApplicationSizing:
    """The dearest function comes first, so that it gets what slack its callers have."""
    lines = {} if piece.lacks else charges(piece.experiment.run({}).month(), piece.asked.prices)
    for name in sorted(piece.scenario.functions, key=lambda name: -sum(lines.get(name, {}).values())):
        piece.of_part(piece.experiment.graph.through([name], sharing)).size_with_the_rest(name)
    return piece


def _size_services(application: ApplicationSizing, sharing: Sharing) -> None:
    """Tables and workflows come after the functions, since they may span the pieces."""
    scenario, graph = application.scenario, application.experiment.graph
    if application.is_met:
        tables = [name for name, one in scenario.dependencies.items() if one.table and len(graph.upstream([name])) > 1]
        for name in (*tables, *scenario.workflows):
            application.of_part(graph.through([name], sharing)).size_service(name)


def _finished(application: ApplicationSizing, pieces: list[ApplicationSizing], sharing: Sharing) -> ApplicationSizing:
    """The application with what its pieces decided, if that holds as a whole. Otherwise it is sized in one piece."""
    if pieces[0].names == application.names:
        application = pieces[0]  # which has the runs that were made, if it comes from another process
    else:
        application.decided.answers.update(item for piece in pieces for item in piece.decided.answers.items())
        application.decided.savings.extend(saving for piece in pieces for saving in piece.decided.savings)
    _size_services(application, sharing)
    in_one_piece = [application.names]
    if sharing == in_one_piece or not application.changes or _holds_as_a_whole(application, sharing):
        return application
    anew = ApplicationSizing(application.scenario, application.asked, application.scenario.functions)
    _size_services(_with_functions_sized(anew, in_one_piece), in_one_piece)
    return anew


def _holds_as_a_whole(application: ApplicationSizing, sharing: Sharing) -> bool:
    """Whether its parts still compete for no limit, and it copes. If it could not before, it must be no worse."""
    if "account.concurrency" in application.changes:
        return False
    exempt = frozenset() if application.is_met else application.names.union(application.scenario.nodes)
    judge = application.judge.holding_to(baseline={}, exempt=exempt).for_confirming()
    graph = application.experiment.graph
    for limit in judge.contended(application.changes):
        if len({graph.through([user], sharing) for user in limit.users}) > 1:
            return False
    return replace(judge, caution=0).copes(application.changes)
