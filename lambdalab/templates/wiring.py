"""Who sends to whom. No template says so: it is inferred from each function's permissions and variables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from lambdalab.aws import cfn
from lambdalab.templates.deliveries import EventDelivery
from lambdalab.templates.description import DeclaredFunction, DeclaredTrigger, InferredLink
from lambdalab.templates.permissions import WRITES, Grants, grants_by_function
from lambdalab.templates.pushed import trigger_by
from lambdalab.templates.resources import Resource
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import Unknown, reference, texts_in

_ACTS = {
    cfn.QUEUE: "send to the queue",
    cfn.TOPIC: "publish to the topic",
    cfn.BUS: "put events on the bus",
    cfn.STREAM: "write to the stream",
    cfn.TABLE: "write to the table",
    cfn.BUCKET: "write to the bucket",
    cfn.FUNCTION: "invoke",
    cfn.ALIAS: "invoke",
    cfn.WORKFLOW: "start",
}

Receiver = DeclaredTrigger | Resource  # a function's trigger, or a workflow


class Senders:
    """The links between a stack's functions, and what else each of them uses."""

    def __init__(self, stack: Stack, functions: list[DeclaredFunction], delivered: list[EventDelivery]) -> None:
        self._stack, self._functions = stack, {function.resource: function for function in functions}
        self._grants = grants_by_function(stack)
        self._named = {one: dict.fromkeys(_named_by(stack, one["Environment.Variables"])) for one in self._grants}
        self._next: dict[Resource | None, list[tuple[Receiver, bool]]] = defaultdict(list)  # and whether it is filtered
        self._destinations: dict[Resource, list[Resource]] = defaultdict(list)
        self._named_by_all = cache(self._find_named_by_all)
        for trigger in (trigger for function in functions for trigger in function.triggers if trigger.feed):
            if trigger.enabled is not False or trigger.kind != "async":
                self._next[trigger.feed].append((trigger, trigger.filtered))
        onward = [
            (one, stack.find(one.endpoint.value, cfn.QUEUE, cfn.TOPIC, cfn.STREAM, cfn.WORKFLOW)) for one in delivered
        ]
        for delivery, receiver in onward:
            if receiver and delivery.origin and delivery.enabled is not False:
                self._next[delivery.origin].append((receiver, delivery.filtered))
        for delivery, receiver in onward:
            for reader, _ in self._receivers(receiver) if receiver else ():
                if isinstance(reader, DeclaredTrigger):
                    reader.path += filter(None, [delivery.origin, delivery.by])
        for config in stack.of("Lambda::EventInvokeConfig", cfn.MAPPING):
            if target := stack.target(config["FunctionName"]):
                self._destinations[target.function].append(config)

    def links(self, function: DeclaredFunction) -> list[InferredLink]:
        return self._links(function, self._written(function))

    def possible_links(self, function: DeclaredFunction) -> list[InferredLink]:
        """Those that its variables suggest, where the policies that would allow them were not read."""
        if not any(grants.partly_unread for grants in self._grants.get(function.resource, ())):
            return []
        settled = {*(link.through for link in function.links), *(trigger.feed for trigger in function.triggers)}
        named = (one for one in self._named[function.resource] if one in self._next and one not in settled)
        why = "{} may send to {}: a variable names it, and not all of the function's policies were read"
        return self._links(function, ((one, why.format(function.name, one.label)) for one in named))

    def has_outside_table(self, function: DeclaredFunction) -> bool:
        """Whether it may use a table that no template declares."""
        return any(grants.has_outside_table for grants in self._grants.get(function.resource, ()))

    def _links(self, function: DeclaredFunction, written: Iterable[tuple[Resource, str]]) -> list[InferredLink]:
        links: dict[Receiver, InferredLink] = {}
        for resource, evidence in written:
            if resource.type in (cfn.FUNCTION, cfn.ALIAS):
                for trigger in self._called(function, resource):
                    verb = "sends" if trigger.kind == "async" else "calls"
                    links[trigger] = InferredLink(verb, trigger.target.function.label, evidence, trigger, resource)
            for receiver, filtered in self._receivers(resource):
                to, by = (receiver, None) if isinstance(receiver, Resource) else (receiver.target.function, receiver)
                links[receiver] = InferredLink("sends", to.label, evidence, by, resource, filtered)
        return list(links.values())

    def users(self) -> dict[Resource, dict[str, None]]:
        """The functions that may use each resource: those whose variables name it, and those allowed a table."""
        users: dict[Resource, dict[str, None]] = defaultdict(dict)
        every = dict.fromkeys(one for own in self._grants.values() for one in own)
        granted = {table for grants in every for table in grants.tables}
        for function, named in self._named.items():
            for one in named:
                if one not in granted or any(grants.may_use(one) for grants in self._grants[function]):
                    users[one][function.label] = None
        named_by_some = set(users)
        for grants in every:
            names = dict.fromkeys(function.label for function in grants.functions)
            for table in grants.tables:
                users[table] |= names if len(names) == 1 or table not in named_by_some else {}
        allowed_any = {one.label: None for grants in every if grants.may_use(None) for one in grants.functions}
        for table in self._stack.of(cfn.TABLE):  # with no other user, its name may be in a handler's code
            users[table] = users[table] or allowed_any
        return {resource: names for resource, names in users.items() if names}

    def _receivers(self, origin: Resource) -> list[tuple[Receiver, bool]]:
        """What an event that is written to a resource reaches, and whether it passes a filter on the way."""
        reached: dict[Receiver, bool] = {origin: False}
        waiting = [origin]
        for resource in waiting:  # which grows
            for receiver, filtered in self._next.get(resource, ()):
                if receiver not in reached:
                    reached[receiver] = filtered or reached[resource]
                    waiting += [receiver] if isinstance(receiver, Resource) else []
        return [pair for pair in reached.items() if not isinstance(pair[0], Resource) or pair[0].type == cfn.WORKFLOW]

    def _called(self, caller: DeclaredFunction, resource: Resource) -> Iterator[DeclaredTrigger]:
        """The trigger through which a function invokes another. One is added if the callee has none that fits."""
        if not (target := self._stack.target(reference(resource.id))) or target.function is caller.resource:
            return
        callee = self._functions[target.function]
        direct = (
            one
            for one in callee.triggers
            if one.kind not in ("sqs", "stream", None) and "trigger.gateway" not in one.settings and one.traffic is None
        )
        if not (trigger := next(direct, None)):
            target = target if target.version else target._replace(qualifier=Unknown("its caller chooses it"))
            callee.triggers.append(trigger := trigger_by(caller.resource, "sync", f"a call from {caller.name}", target))
        yield trigger

    def _written(self, function: DeclaredFunction) -> Iterator[tuple[Resource, str]]:
        """What a function has permission to write to.

        A permission that others have too, or that is for any resource, counts only for what a variable names.
        """
        own, stack = function.resource, self._stack
        grants, named = self._grants.get(own, []), self._named.get(own, {})
        read = {trigger.feed for trigger in function.triggers}
        # Lambda itself uses the function's role to deliver what has ended.
        delivered = [own["DeadLetterConfig.TargetArn"]]
        for config in self._destinations[own]:
            delivered += [config[cfn.ON_FAILURE], config[cfn.ON_SUCCESS]]
            for resource in stack.mentioned(config[cfn.ON_SUCCESS], *WRITES):
                yield resource, f"the on-success destination of {function.name} is {resource.label}"
        explained = {*stack.mentioned(delivered), *(one for one in read if one and one.type != cfn.BUCKET)}
        for held in grants:
            if len(held.functions) > 1:
                common = self._named_by_all(held)
                allowed = [one for one in named if held.may_write(one) and one not in read and one not in common]
            else:
                allowed = [one for one in named if held.may_write(one)]
                allowed += [one for one in held.writes if one not in named and one not in explained]
                bus = stack.bus("default", own.environment)
                allowed += (
                    [bus] if bus and held.may_write(bus) and not any(one.type == cfn.BUS for one in named) else []
                )
            for one in (one for one in allowed if not any(one in other.denied for other in grants)):
                has_address = ", and has its address in a variable" if one in named else ""
                yield one, f"{function.name} has permission to {_ACTS[one.type]} {one.label}{has_address}"

    def _find_named_by_all(self, shared: Grants) -> set[Resource]:
        """Where all that share a role name the same several resources, nothing says which one each writes to."""
        counts = Counter(one for function in shared.functions for one in self._named[function])
        common = {one for one, count in counts.items() if count == len(shared.functions) and shared.may_write(one)}
        common = {one for one in common if one in self._next or one.type in (cfn.FUNCTION, cfn.ALIAS, cfn.WORKFLOW)}
        return common if len(common) > 1 else set()


def _named_by(stack: Stack, variables: Any) -> Iterator[Resource]:
    """The resources that variables refer to, or spell out: a table by its name, and others by an ARN or a URL."""
    yield from stack.mentioned(variables)
    for text in (text for text in texts_in(variables) if isinstance(text, str)):
        if found := stack.find(
            text, cfn.TABLE, *((cfn.QUEUE, cfn.TOPIC, cfn.STREAM, cfn.WORKFLOW) if ":" in text else ())
        ):
            yield found
