"""The limits that a simulation leaves out, each with the functions on whose path it lies."""

from collections import defaultdict
from collections.abc import Iterator

from lambdalab.aws import cfn
from lambdalab.model.unread import UnreadLimit
from lambdalab.templates.description import DeclaredFunction
from lambdalab.templates.properties import limiting, unread_limit
from lambdalab.templates.resources import Omission, Resource
from lambdalab.templates.stack import Stack
from lambdalab.templates.tables import Tables
from lambdalab.templates.values import as_number

Users = dict[Resource, dict[str, None]]  # the names of the functions on whose path each resource lies

# These are on the path of whatever they name. Each comes after the types that it may name.
_ATTACHED = [cfn.VERSION, cfn.ALIAS, cfn.SCALABLE, cfn.SCALING_POLICY, "ApiGateway::Stage", "ApiGateway::Deployment"]
_ATTACHED += ["ApiGatewayV2::Stage", "ApiGateway::UsagePlan", "WAFv2::WebACLAssociation"]
_ATTACHED += ["CloudFront::Distribution", cfn.REMOTE_MODULE]
_DATABASES = ("DocDB::", "ElastiCache::", "Neptune::", "OpenSearchService::", "RDS::", "Redshift::")
_SHARD_RECORDS_PER_S, _ON_DEMAND_SHARDS = 1_000, 4  # Kinesis's quotas for writing, and where an on-demand stream starts
_FIFO_TOPIC_PER_S = 300  # for one message group


def unread_limits(stack: Stack, functions: list[DeclaredFunction], used: Users, tables: Tables) -> list[UnreadLimit]:
    found = [(limit, dict.fromkeys(limit.functions)) for limit in stack.unread]
    users: Users = defaultdict(dict, {one: names for one, names in used.items() if _is_a_dependency(one)})
    for function in functions:
        found += [(limit, {function.name: None}) for limit in _of_function(function)]
        passed = [function.resource, *(link.through for link in function.links if link.verb == "sends")]
        for trigger in (trigger for trigger in function.triggers if trigger.enabled is not False):
            feed = (
                [trigger.feed] if trigger.feed and trigger.feed.type != cfn.TABLE else []
            )  # its stream takes no capacity
            passed += [*feed, *(stack.whole(one) for one in (trigger.by, *trigger.path) if one.type != cfn.TABLE)]
        for resource in passed:
            users[resource][function.name] = None
    in_a_network = {function.name: None for function in functions if function.resource.has("VpcConfig")}
    for resource in stack.resources:  # its address may be in a secret, where no template shows it
        if resource.type.startswith(_DATABASES) and resource not in users and in_a_network:
            users[resource] = in_a_network
    for resource in stack.of(*_ATTACHED):
        for named in stack.mentioned([resource.body, list(resource.implied.values())]):
            if named is not resource and named in users and named.type not in (cfn.TABLE, cfn.BUCKET):
                users[resource] = users[resource] | users[named]
    for resource in stack.of(cfn.NESTED_STACK):  # it may hold anything
        users[resource] = {}
    for resource in stack.of(cfn.REMOTE_MODULE, "Lambda::WebFunction", "EventsV2::Subscriber"):
        if resource not in users:
            stack.omissions += [Omission(None, f"{name}: {what}", place) for name, what, place in limiting(resource)]
    found += [(limit, names) for resource, names in users.items() for limit in _of_resource(resource, tables)]
    return _merged(found)


def _is_a_dependency(resource: Resource) -> bool:
    """Whether a function that knows its address may be held up by it."""
    return resource.type.startswith((cfn.TABLE, cfn.REMOTE_MODULE, "KinesisFirehose::", *_DATABASES))


def _merged(found: list[tuple[UnreadLimit, dict[str, None]]]) -> list[UnreadLimit]:
    """One limit for each name and effect, with all of its functions."""
    merged: dict[tuple[str, str], tuple[UnreadLimit, dict[str, None]]] = {}
    for limit, names in found:
        merged.setdefault((limit.name, limit.what), (limit, {}))[1].update(names)
    return [limit.model_copy(update={"functions": tuple(names)}) for limit, names in merged.values()]


def _of_function(function: DeclaredFunction) -> Iterator[UnreadLimit]:
    if function.has_outside_table:
        what, supply = "It may use a table that is not in the template", "Check that template together with this one"
        yield unread_limit(f"{function.name}.tables", what, function.resource.place, supply)
    for provision in function.provisions:
        yield from provision.limits
    for trigger in (trigger for trigger in function.triggers if trigger.enabled is not False):
        yield from trigger.limits
        first = function.triggers[0]
        if trigger.kind is None:
            supply = f"Give its trigger and traffic in a table under functions.{function.name}.sources"
            yield unread_limit(
                trigger.by.label, f"Its trigger from {trigger.source} is not read", trigger.place, first=supply
            )
        elif trigger.misses_provisioned and not first.misses_provisioned and trigger.traffic is None:
            what = f"{trigger.source} misses the provisioned concurrency, which all sources share in a simulation"
            yield unread_limit(trigger.by.label, what[0].upper() + what[1:], trigger.place)


def _of_resource(resource: Resource, tables: Tables) -> Iterator[UnreadLimit]:
    safe_per_s, supply = 0.0, ""
    if resource.type == cfn.TABLE:
        safe_per_s = tables.safe_per_s(resource)
        yield from tables.limits(resource)
    elif resource.type.startswith(_DATABASES):
        supply = (
            f'Describe it in [dependencies."{resource.label}"], and give each of these functions a step that uses it'
        )
    elif resource.type == cfn.STREAM:
        shards = resource.get("ShardCount").read(as_number, _ON_DEMAND_SHARDS)
        what = f"A shard takes {_SHARD_RECORDS_PER_S:,} records or 1 MB a second"
        safe = _SHARD_RECORDS_PER_S * max(shards.value if shards.known else 1, 0)
        yield unread_limit(f"{resource.label}.ShardCount", what, shards.place, safe_per_s=safe)
    elif resource.type == cfn.TOPIC and resource.has("FifoTopic"):
        what = f"A FIFO topic takes {_FIFO_TOPIC_PER_S} messages a second for one group"
        yield unread_limit(f"{resource.label}.FifoTopic", what, resource.place, safe_per_s=_FIFO_TOPIC_PER_S)
    for name, what, place in limiting(resource):
        yield unread_limit(name, what, place, supply, safe_per_s=safe_per_s)
