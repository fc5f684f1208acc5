"""What the registry's `terraform-aws-modules/lambda/aws` makes of its inputs. The module itself is not fetched."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lambdalab.aws import cfn
from lambdalab.templates.resources import Resource
from lambdalab.templates.terraform_names import MAPPING_NAMES
from lambdalab.templates.values import Block, Unknown, as_flag, as_mapping, as_number, doubt_in, reference

_EDGE_TIMEOUT_S = 30
_INPUTS = {
    cfn.PROVISIONED: "provisioned_concurrent_executions",
    cfn.ON_FAILURE: "destination_on_failure",
    cfn.ON_SUCCESS: "destination_on_success",
    "DeadLetterConfig.TargetArn": "dead_letter_target_arn",
    "DurableConfig": "durable_config_execution_timeout",
    "Environment.Variables": "environment_variables",
    "EphemeralStorage.Size": "ephemeral_storage_size",
    "FileSystemConfigs": "file_system_arn",
    "Role": "lambda_role",
}
_POLICIES = ("policy_statements", "policy_json", "policy_jsons", "policy", "policies")


def is_lambda_module(source: Any) -> bool:
    pattern = r"\bterraform-aws-modules/(lambda/aws|terraform-aws-lambda(\.git)?)(\?[^/]*)?$"
    return isinstance(source, str) and bool(re.search(pattern, source))


def lambda_module(name: str, inputs: Block, doubt: Unknown | None) -> Iterator[Resource]:
    def switch(key: str, default: bool = False) -> bool | Unknown:
        return default if inputs.get(key) is None else as_flag(inputs[key])

    created = [switch("create", True), switch("create_function", True)]
    if False in created or switch("create_layer") is True:
        return
    function = Resource(name, cfn.FUNCTION, inputs, inputs.place, doubt or doubt_in(*created), True, _INPUTS)
    implied = {
        "SnapStart.ApplyOn": function.get("SnapStart").read(lambda on: "PublishedVersions" if on else None),
        "Publish": any(switch(key) for key in ("publish", "snap_start", "lambda_at_edge")),
        "Policies": [inputs.get(key) for key in _POLICIES],
    }
    if switch("lambda_at_edge") is True:
        timeout = function.get("Timeout").read(as_number)
        implied["Timeout"] = timeout.read(lambda seconds: min(seconds, _EDGE_TIMEOUT_S))
    yield replace(function, implied=implied)

    def part(type_: str, target: str, *switches: bool | Unknown, **implied: Any) -> Iterator[Resource]:
        """A resource that the module makes if each of these switches is on."""
        if False not in switches:
            doubt = function.doubt or doubt_in(*switches)
            yield replace(function, type=type_, doubt=doubt, implied={"FunctionName": target, **implied})

    unqualified, version = reference(name), reference(name, "version")
    if function[cfn.PROVISIONED] not in (None, -1):
        yield from part("Lambda::Provisioning", version)
    for target, which in ((unqualified, "unqualified_alias"), (version, "current_version")):
        switches = switch("create_async_event_config"), switch(f"create_{which}_async_event_config", True)
        yield from part("Lambda::EventInvokeConfig", target, *switches)
    url = unqualified if switch("create_unqualified_alias_lambda_function_url", True) else version
    yield from part("Lambda::Url", url, switch("create_lambda_function_url"), TargetFunctionArn=url)
    names = MAPPING_NAMES | {cfn.ON_FAILURE: "destination_arn_on_failure"}
    for key, kind in (("event_source_mapping", cfn.MAPPING), ("allowed_triggers", cfn.PERMISSION)):
        for label, body in as_mapping(inputs.get(key)).items():
            place = getattr(body, "place", inputs.places[key])
            one = replace(function, id=f"{key} {label} of {name}", type=kind, body=body, place=place, renamed=names)
            principal = {"Principal": one["Principal"] or one["Service"], "Qualifier": Unknown("both are allowed")}
            yield replace(one, implied={"FunctionName": unqualified} | (principal if kind == cfn.PERMISSION else {}))
