"""Who can send to whom: what each role may do, and which resources a function's variables name."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from lambdalab.aws import cfn
from lambdalab.collect.client import Aws
from lambdalab.collect.inventory import Inventory, ResourceKey
from lambdalab.templates.values import as_list

RECEIVERS = (cfn.FUNCTION, cfn.QUEUE, cfn.TOPIC, cfn.STREAM, cfn.TABLE, cfn.WORKFLOW, cfn.BUS, cfn.BUCKET)
_SERVICES = ("*", "lambda", "sqs", "sns", "kinesis", "dynamodb", "states", "events", "s3")


def condition_values(statement: dict[str, Any], name: str) -> list[Any]:
    """What a policy's statement compares one condition key with, under any operator."""
    compared = (pair for operator in (statement.get("Condition") or {}).values() for pair in operator.items())
    return [value for key, values in compared if key.lower() == name.lower() for value in as_list(values)]


def read_role(inventory: Inventory, key: ResourceKey) -> None:
    """The role's resources stay as ARNs and patterns, until `link_senders` knows all that they can match."""
    aws, name = inventory.aws, key.name.rpartition("/")[2]
    statements: list[dict[str, Any]] = []
    inventory.add(key, {"Policies": [{"PolicyName": "live", "PolicyDocument": {"Statement": statements}}]})
    with inventory.reading("The inline policies", key):
        for policy in aws.items("iam", "ListRolePolicies", "PolicyNames", RoleName=name):
            document = aws.call("iam", "GetRolePolicy", RoleName=name, PolicyName=policy)["PolicyDocument"]
            statements += _statements(inventory, document)
    with inventory.reading("The managed policies", key):
        for policy in aws.items("iam", "ListAttachedRolePolicies", "AttachedPolicies", RoleName=name):
            statements += _statements(inventory, _managed_policy(aws, policy["PolicyArn"]))


@lru_cache(maxsize=100)  # most roles share a few
def _managed_policy(aws: Aws, arn: str) -> dict[str, Any]:
    version = aws.call("iam", "GetPolicy", PolicyArn=arn)["Policy"]["DefaultVersionId"]
    return aws.call("iam", "GetPolicyVersion", PolicyArn=arn, VersionId=version)["PolicyVersion"]["Document"]


def _statements(inventory: Inventory, document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The statements about services that can receive. What holds only in some cases may allow, and does not deny."""
    for statement in as_list(document.get("Statement")):
        arns = as_list(statement.get("Resource", "*"))
        some_objects = any(":s3:::" in arn and arn.partition("/")[2] not in ("", "*") for arn in arns)
        if statement["Effect"] == "Deny" and (some_objects or {"Condition", "NotAction", "NotResource"} & {*statement}):
            continue
        actions = as_list(statement.get("Action", "*"))
        if actions := [action for action in actions if action.partition(":")[0].lower() in _SERVICES]:
            for key in map(inventory.key, arns):
                # A bucket may be another account's. One that sends events is found from its receiver.
                if key and key.type in RECEIVERS and key.type != cfn.BUCKET:
                    inventory.link(inventory.arn(key))
            yield {"Effect": statement["Effect"], "Action": actions, "Resource": arns}


def select_named_tables(inventory: Inventory) -> None:
    """A role that may use any table names none, and nothing else leads to a table that has no stream."""
    words = set().union(*inventory.variables.values())
    with inventory.reading("The tables that only environment variables name"):
        for name in inventory.aws.items("dynamodb", "ListTables", "TableNames"):
            if name in words or inventory.arn(ResourceKey(cfn.TABLE, name)) in words:
                inventory.select(ResourceKey(cfn.TABLE, name))


def link_senders(inventory: Inventory) -> None:
    """Replace the roles' ARNs, and the functions' variables, with references to resources of the template."""
    arns = {key: inventory.arn(key) for key in inventory.keys(*RECEIVERS)}

    def covered(pattern: str) -> list[Any]:
        if key := inventory.key(pattern):
            return [inventory.ref(key) if key in arns else inventory.arn(key)] if key.type in RECEIVERS else []
        whole = pattern.partition("/")[0] if ":s3:::" in pattern else pattern  # the bucket of those objects
        if any(fnmatchcase(inventory.arn(ResourceKey(kind, "any name")), whole) for kind in RECEIVERS):
            return ["*"]
        return [inventory.ref(key) for key, arn in arns.items() if fnmatchcase(arn, whole)]

    for role in inventory.keys(cfn.ROLE):
        document = inventory.resources[role]["Properties"]["Policies"][0]["PolicyDocument"]
        for statement in document["Statement"]:
            statement["Resource"] = [found for pattern in statement["Resource"] for found in covered(pattern)]
        document["Statement"] = [statement for statement in document["Statement"] if statement["Resource"]]

    by_name = defaultdict(list)
    for key in arns:
        by_name[key.name].append(key)
    for function, words in inventory.variables.items():
        named = {key for word in words for key in by_name.get(word, [inventory.key(word)]) if key and key in arns}
        if variables := {inventory.id_of(key): inventory.ref(key) for key in sorted(named - {function})}:
            inventory.resources[function]["Properties"]["Environment"] = {"Variables": variables}
