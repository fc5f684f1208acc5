"""What each function's role and policies allow it to read and write."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from lambdalab.aws import cfn
from lambdalab.templates.resources import Resource
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import Unknown, as_document, as_list, as_mapping, text_of, texts_in

WRITES = {
    cfn.QUEUE: ("sqs:sendmessage",),
    cfn.TOPIC: ("sns:publish",),
    cfn.BUS: ("events:putevents",),
    cfn.STREAM: ("kinesis:putrecord", "kinesis:putrecords"),
    cfn.TABLE: ("dynamodb:putitem", "dynamodb:updateitem", "dynamodb:batchwriteitem", "dynamodb:deleteitem"),
    cfn.BUCKET: ("s3:putobject",),
    cfn.FUNCTION: ("lambda:invokefunction",),
    cfn.ALIAS: ("lambda:invokefunction",),
    cfn.WORKFLOW: ("states:startexecution", "states:startsyncexecution"),
}
_READS = ("dynamodb:getitem", "dynamodb:query", "dynamodb:scan", "dynamodb:batchgetitem")
_USES = (*WRITES[cfn.TABLE], *_READS)
# SAM's policy templates, and AWS's managed policies, as the actions that matter here.
_SAM_POLICIES = {
    "SQSSendMessagePolicy": "sqs:sendmessage",
    "SNSPublishMessagePolicy": "sns:publish",
    "SNSCrudPolicy": "sns:publish",
    "KinesisCrudPolicy": "kinesis:putrecord",
    "DynamoDBCrudPolicy": "dynamodb:putitem",
    "DynamoDBWritePolicy": "dynamodb:putitem",
    "DynamoDBReadPolicy": "dynamodb:getitem",
    "S3CrudPolicy": "s3:putobject",
    "S3WritePolicy": "s3:putobject",
    "S3FullAccessPolicy": "s3:putobject",
    "LambdaInvokePolicy": "lambda:invokefunction",
    "EventBridgePutEventsPolicy": "events:putevents",
    "StepFunctionsExecutionPolicy": "states:startexecution",
}
_MANAGED = re.compile(r"(?:^|/)(?:(?:Amazon|AWS)(\w+?)_?FullAccess(?:_v2)?|(?:Administrator|PowerUser)Access)$")
_PREFIXES = {"EventBridge": "events", "StepFunctions": "states"}
_POLICIES = ("IAM::Policy", "IAM::ManagedPolicy", "IAM::RolePolicy")
# The keys that hold policies or their ARNs, in CloudFormation and in Terraform.
_HOLDS_POLICIES = re.compile(r"(managed|inline)?_?polic(y|ies)_?(document|arns?)?|statement", re.IGNORECASE)


@dataclass(eq=False)
class Grants:
    """What some policies allow, and the functions that have them.

    `anywhere` are actions on `*`, or on a pattern. If the policies are `partly_unread`, they may allow anything else.
    """

    writes: dict[Resource, None] = field(default_factory=dict)
    tables: dict[Resource, None] = field(default_factory=dict)  # read or written
    anywhere: set[str] = field(default_factory=set)
    denied: set[Resource] = field(default_factory=set)  # no write to these is allowed, whatever other policies say
    has_outside_table: bool = False  # one that no template declares
    partly_unread: bool = False
    functions: list[Resource] = field(default_factory=list)

    def may_write(self, resource: Resource) -> bool:
        return resource in self.writes or _allows(frozenset(self.anywhere), WRITES.get(resource.type, ()))

    def may_use(self, table: Resource | None) -> bool:
        """None stands for a table that no policy names."""
        return self.partly_unread or table in self.tables or _allows(frozenset(self.anywhere), _USES)


def grants_by_function(stack: Stack) -> dict[Resource, list[Grants]]:
    """Each policy is read once, however many functions have it."""
    attached: dict[Resource, list[Resource]] = defaultdict(list)
    for policy in stack.of(*_POLICIES):
        for role in filter(
            None, (stack.find(name, cfn.ROLE) for name in as_list(policy["Roles"] or policy["RoleName"]))
        ):
            attached[role] += [policy, *stack.mentioned(policy["PolicyArn"], *_POLICIES)]
    for role in stack.of(cfn.ROLE):
        attached[role] += [role, *stack.mentioned(role.body, *_POLICIES)]
    holders = Counter(policy for policies in attached.values() for policy in set(policies))

    @cache
    def of_policies(*policies: Resource) -> Grants:
        grants = Grants()
        for policy in policies:
            _add(stack, grants, policy.body, policy.environment)
        return grants

    of_role = {
        role: [of_policies(*(one for one in policies if holders[one] == 1))]
        + [of_policies(one) for one in dict.fromkeys(policies) if holders[one] > 1]
        for role, policies in attached.items()
    }
    own: dict[Resource, Grants] = defaultdict(Grants)
    for connector in stack.of("Serverless::Connector"):
        sources = stack.mentioned(connector.sibling(connector["Source.Id"]), cfn.FUNCTION)
        targets = stack.mentioned([connector.sibling(one["Id"]) for one in connector.each("Destination")], *WRITES)
        for source in sources:
            own[source].writes |= dict.fromkeys(targets if "Write" in as_list(connector["Permissions"]) else ())
            own[source].tables |= dict.fromkeys(one for one in targets if one.type == cfn.TABLE)
    found = {}
    for function in stack.of(cfn.FUNCTION):
        _add(stack, own[function], {"Policies": function["Policies"]}, function.environment)
        its_role = stack.find(function["Role"], cfn.ROLE)
        own[function].partly_unread |= function.has("Role") and not its_role
        found[function] = [own[function], *(of_role[its_role] if its_role else ())]
        found[function] += [of_policies(one) for one in stack.mentioned(function["Policies"], *_POLICIES)]
        for grants in found[function]:
            grants.functions.append(function)
    return found


@cache
def _allows(patterns: frozenset[str], actions: tuple[str, ...]) -> bool:
    return any(fnmatchcase(action, pattern) for action in actions for pattern in patterns)


def _add(stack: Stack, grants: Grants, policy: Any, environment: str) -> None:
    """Add what the statements at any depth of a policy allow."""
    policy = as_document(policy)
    if isinstance(policy, str) and (managed := _MANAGED.search(policy)):
        grants.anywhere.add(f"{_PREFIXES.get(managed[1], managed[1]).lower()}:*" if managed[1] else "*")
    for item in policy if isinstance(policy, list) else ():
        _add(stack, grants, item, environment)
    statement = {key.lower().removesuffix("s"): value for key, value in as_mapping(policy).items()}
    if "action" in statement:
        actions = frozenset(text_of(action).lower() for action in as_list(statement["action"]))
        if statement.get("effect") != "Deny":
            _allow(stack, grants, actions, statement.get("resource"), environment)
        elif not statement.get("condition"):
            types = [type_ for type_, writes in WRITES.items() if all(_allows(actions, (one,)) for one in writes)]
            grants.denied.update(stack.mentioned(statement.get("resource"), *types) if types else ())
        return
    for key, value in as_mapping(policy).items():
        if _HOLDS_POLICIES.fullmatch(key):
            grants.partly_unread |= any(_is_unread(stack, one) for one in as_list(value))
        if key in _SAM_POLICIES:
            _allow(stack, grants, frozenset([_SAM_POLICIES[key]]), value, environment)
        else:
            _add(stack, grants, value, environment)


def _is_unread(stack: Stack, policy: Any) -> bool:
    """Whether a policy cannot be resolved, or is the ARN of one of the account's own that no template declares."""
    is_own_arn = isinstance(policy, str) and re.fullmatch(r"arn:.*(?<!:aws):policy/.*", policy)
    return isinstance(policy, Unknown) or bool(is_own_arn and not stack.mentioned(policy))


def _allow(stack: Stack, grants: Grants, actions: frozenset[str], addresses: Any, environment: str) -> None:
    written = [type_ for type_, writes in WRITES.items() if _allows(actions, writes)]
    types = [*written, cfn.TABLE] if _allows(actions, _READS) else written
    for address in texts_in(addresses) if types else ():
        if address and "/stream/" in text_of(address):
            continue
        by_name = stack.find(address, *types) or (cfn.BUS in types and stack.bus(address, environment))
        found = stack.mentioned(address, *types) or ([by_name] if by_name else [])
        grants.writes |= dict.fromkeys(one for one in found if one.type in written)
        grants.tables |= dict.fromkeys(one for one in found if one.type == cfn.TABLE)
        if found or stack.mentioned(address):
            continue
        if is_pattern := re.search(r"(?<!/index/)\*$", text_of(address)):
            grants.anywhere |= actions
        # A pattern such as table/shop-* can match tables that no template declares.
        if cfn.TABLE in types and (":table/" in text_of(address) or (set(types) == {cfn.TABLE} and not is_pattern)):
            grants.has_outside_table = True
