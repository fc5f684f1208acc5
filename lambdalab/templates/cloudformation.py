"""CloudFormation and SAM templates, with their nested stacks and the files that they include, as resources."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from lambdalab.aws import cfn
from lambdalab.support.errors import InputError
from lambdalab.templates import sam
from lambdalab.templates.cdk import CdkStack, construct_name, is_helper
from lambdalab.templates.intrinsics import Resolver
from lambdalab.templates.metadata import acceptances, read_collected
from lambdalab.templates.properties import unread_limit
from lambdalab.templates.resources import Resource
from lambdalab.templates.samconfig import CONFIG_ENV, configured_parameters
from lambdalab.templates.size_limits import Budget
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import TOKEN, Block, Unknown, as_list, as_mapping, reference, section, text_of
from lambdalab.templates.yaml_file import read_yaml

SERVERLESS_ADVICE = (
    "is a Serverless Framework source, not a template; run `serverless package`, "
    "and give .serverless/cloudformation-template-update-stack.json"
)
CDK_ADVICE = "is source, not a template; for the CDK, run `cdk synth`, and give cdk.out"
MAX_NESTING = 20  # of stacks in stacks, and of files in files
_OWN_TRANSFORMS = ("AWS::Serverless", "AWS::LanguageExtensions", "AWS::SecretsManager", "AWS::CodeDeployBlueGreen")
_NOT_GIVEN = Unknown("it is imported from another stack; give that template too")


def read_cloudformation(stacks: list[CdkStack], parameters: Mapping[str, Any], by_construct: bool, into: Stack) -> None:
    """Several templates as one application. Resources are named `by_construct` path, or else by logical id."""
    application = _Application(into, by_construct)
    for stack in stacks:
        deployed = {
            key: value for key, value in (("AWS::StackName", stack.name), ("AWS::Region", stack.region)) if value
        }
        given = deployed | configured_parameters(stack.template, parameters.get(CONFIG_ENV)) | dict(parameters)
        prefix = f"{stack.path or _stack_name(stack.template, stacks)}/" if len(stacks) > 1 else ""
        template = _Template(stack.template, prefix, given.copy, stack, stack.path, application, Budget(stack.template))
        application.tops.append(template)
        into.region = into.region or given.get("AWS::Region")
    nested = {one.path.resolve() for top in application.tops for one in top.family() if one is not top}
    application.tops = [top for top in application.tops if top.path.resolve() not in nested]
    for top in application.tops:
        into.parameters += section(top.document, "Parameters")
        into.resources += [resource for template in top.family() for resource in template.resources()]


def _stack_name(path: Path, stacks: list[CdkStack]) -> str:
    """The name of a template's file, or its path where several files have that name."""
    name = path.name.partition(".")[0]
    if sum(stack.template.name.partition(".")[0] == name for stack in stacks) == 1:
        return name
    common = os.path.commonpath([stack.template.absolute() for stack in stacks])
    return re.sub(r"(/template)?\.\w+$", "", Path(os.path.relpath(path, common)).as_posix()).replace(".", "-")


class _Application:
    """The templates that were given together, and what they export to each other."""

    def __init__(self, stack: Stack, by_construct: bool) -> None:
        self.stack, self.by_construct = stack, by_construct
        self.tops: list[_Template] = []

    @cached_property
    def logical_ids(self) -> Counter[str]:
        return Counter(name for top in self.tops for name in top.document["Resources"])

    @cached_property
    def _exports(self) -> dict[str, list[tuple["_Template", str]]]:
        """The outputs by their exported name, in which each unknown part is `*`."""
        self.__dict__["_exports"] = {}  # meanwhile, for a name that is itself imported
        exports: dict[str, list[tuple[_Template, str]]] = {}
        for template in (one for top in self.tops for one in top.family()):
            for key, output in section(template.document, "Outputs").items():
                if (name := section(output, "Export").get("Name")) and template.creates(output) is not False:
                    exports.setdefault(_starred(template.resolver.value(name)), []).append((template, key))
        return exports

    def imported(self, name: str, by: "_Template") -> Any:
        """A name such as `${AWS::StackName}-Queue` is known only in part. It is resolved if one export fits it."""
        name = _starred(name)
        fitting = self._exports.get(name) or [
            export
            for exported, exports in self._exports.items()
            if _fits(exported, name) or _fits(name, exported)
            for export in exports
        ]
        found = [(one, key) for one, key in fitting if one is not by]
        found = [(one, key) for one, key in found if one.cdk.environment == by.cdk.environment] or found
        return found[0][0].output(found[0][1]) if len(found) == 1 and name.strip("*-:") else _NOT_GIVEN


def _starred(value: Any) -> str:
    return re.sub(r"\*+", "*", TOKEN.sub("*", text_of(value)))


def _fits(pattern: str, name: str) -> bool:
    return "*" in pattern and bool(pattern.strip("*-:")) and fnmatchcase(name, pattern)


class _Template:
    """One stack. `given` works out its parameters, which may rest on the outputs of other stacks."""

    def __init__(
        self,
        path: Path,
        prefix: str,
        given: Callable[[], dict[str, Any]],
        cdk: CdkStack,
        construct: str,
        application: _Application,
        budget: Budget,
    ) -> None:
        self.path, self.prefix, self.given, self.cdk, self._construct = path, prefix, given, cdk, construct
        self._application, self._budget = application, budget
        self._parents: list[tuple[_Template, Block]] = []  # each stack above it, with its entry there
        self.document = self._with_includes(read_yaml(path, budget), 0)
        _must_be_template(path, self.document)
        self._transforms = [text_of(name) for name in as_list(self.document.get("Transform"))]
        self._has_macro = any(not name.startswith(_OWN_TRANSFORMS) for name in self._transforms)

    @cached_property
    def resolver(self) -> Resolver:
        hidden = Unknown("a macro may set it") if self._has_macro else None
        return Resolver(self.document, self.given(), self._budget, hidden, self)

    def family(self) -> Iterator["_Template"]:
        """This stack, and those under it."""
        yield self
        for child in self._children.values():
            yield from child.family()

    def creates(self, entry: Any) -> bool | Unknown:
        """Whether a resource or an output exists: its own condition must hold, and those of the stacks above."""
        for template, one in [*self._parents, (self, entry)]:
            if "Condition" in as_mapping(one) and (holds := template.resolver.condition(one["Condition"])) is not True:
                return holds and Unknown(holds.reason, template.prefix + text_of(one["Condition"]))
        return True

    def attribute(self, logical_id: str, attribute: str) -> Any:
        if attribute.startswith("Outputs.") and logical_id in self._children:
            return self._children[logical_id].output(attribute.removeprefix("Outputs."))
        return reference(self.prefix + logical_id, attribute)

    def output(self, name: str) -> Any:
        return self.resolver.value(self.document["Outputs"][name]["Value"])

    def imported(self, export: str) -> Any:
        return self._application.imported(export, self)

    def output_of(self, stack: str, output: str) -> Any:
        named = [top for top in self._application.tops if top.given().get("AWS::StackName") == stack]
        return named[0].output(output) if len(named) == 1 else _NOT_GIVEN

    def resources(self) -> Iterator[Resource]:
        if self.creates(None) is False:
            return
        stack = self._application.stack
        if self._has_macro:
            macro = "A macro is not run, and may add or change anything"
            stack.unread.append(unread_limit(f"{self.prefix}Transform", macro, self.document.places["Transform"]))
        read_collected(self.document, stack)
        declared = sam.with_implicit_apis(self.resolver.unrolled(self.document["Resources"]))
        for name, entry in declared.items():
            place = declared.places[name]
            if name.startswith("Fn::"):
                hidden = f"The resources of {name} cannot be resolved"
                stack.unread.append(unread_limit(self.prefix + name, hidden, place))
            elif not isinstance(entry, Block) or not isinstance(entry.get("Type"), str):
                raise InputError(f"{place}: resource {name!r:.60} has no Type; add it, or check the indentation")
            elif self.creates(entry) is not False and name not in self._children:
                resource = self._resource(name, entry, Resource(self.prefix + name, "", None, place, stack=self.prefix))
                yield from sam.expanded(resource, stack)
                yield from sam.connectors(resource, self.resolver.value(entry.get("Connectors")))
        for name, output in section(self.document, "Outputs").items():  # another stack may invoke what is exported
            if isinstance(output, Block) and "Export" in output:
                yield Resource(f"output {self.prefix}{name}", "Export", self.resolver.value(output), output.place)

    def _resource(self, name: str, entry: Block, bare: Resource) -> Resource:
        kind, created = entry["Type"].removeprefix("AWS::"), self.creates(entry)
        body = self.resolver.value(sam.with_globals(entry, section(self.document, "Globals")))
        if kind == sam.FUNCTION and not self._transforms and isinstance(body, Block):
            body.rest = Unknown("the template has no Transform, so it is part of another, whose Globals may set it")
        path = self._path_of(name, entry)
        construct, source = construct_name(path), self.cdk.source(path)
        unique = not self._parents and self._application.logical_ids[name] < 2
        resource = replace(
            bare,
            type=cfn.CDK_HELPER if kind == cfn.FUNCTION and is_helper(f"{path}/{name}") else kind,
            body=body,
            place=source or bare.place,
            doubt=created if isinstance(created, Unknown) else None,
            name=(self._application.by_construct and construct) or (name if unique else ""),
            environment=self.cdk.environment,
            construct=construct,
            source=source,
            accepted=acceptances(entry) + acceptances(self.document),
        )
        if isinstance(body, Block):
            self._add_definition(kind, body)
        return resource

    def _path_of(self, name: str, entry: Block) -> str:
        stated = section(entry, "Metadata").get("aws:cdk:path")
        return stated if isinstance(stated, str) else self.cdk.construct(name, self._construct) or ""

    def _add_definition(self, kind: str, body: Block) -> None:
        """Put the definition of an API or a state machine in place of the path of its file."""
        keys = {"DefinitionUri": "DefinitionBody", "BodyS3Location": "Body"}
        if kind in (cfn.WORKFLOW, "Serverless::StateMachine"):
            keys = {"DefinitionUri": "Definition", "DefinitionS3Location": "Definition"}
        for pointer, inline in keys.items():
            if file := self._local(body.get(pointer)):
                definition = self.resolver.value(read_yaml(file, self._budget)) or Unknown(f"{file.name} is empty")
                body.put(inline, definition, body.places[pointer])
                del body[pointer]

    def _local(self, location: Any) -> Path | None:
        """The file that a location stands for, if it is here."""
        file = self.cdk.asset(repr(location)) if location else None
        if not file and isinstance(location, str):
            file = Path(os.path.normpath(self.path.parent / location))
        return file if file and os.path.isfile(file) else None

    def _with_includes(self, node: Any, depth: int) -> Any:
        """The same, with what each local AWS::Include holds in its place."""
        if isinstance(node, list):
            return [self._with_includes(item, depth) for item in node]
        if not isinstance(node, Block):
            return node
        node.update({key: self._with_includes(item, depth) for key, item in node.items()})
        transform = section(node, "Fn::Transform")
        file = transform.get("Name") == "AWS::Include" and self._local(section(transform, "Parameters").get("Location"))
        if not file:
            return node
        if depth > MAX_NESTING:
            raise InputError(f"{node.place}: files are included past the limit of {MAX_NESTING}; break the loop")
        included = self._with_includes(read_yaml(file, self._budget), depth + 1)
        block = Block(node.place).take(node)
        del block["Fn::Transform"]
        return block.take(included) if isinstance(included, Block) else included

    @cached_property
    def _children(self) -> dict[str, "_Template"]:
        """Its nested stacks whose templates are here."""
        children = {}
        for name, entry in self.document["Resources"].items():
            if as_mapping(entry).get("Type") not in (f"AWS::{cfn.NESTED_STACK}", "AWS::Serverless::Application"):
                continue
            own = section(entry, "Properties")
            locations = (section(entry, "Metadata").get("aws:asset:path"), own.get("Location"), own.get("TemplateURL"))
            if file := next(filter(None, map(self._local, locations)), None):
                children[name] = self._child(name, entry, file)
        return children

    def _child(self, name: str, entry: Block, file: Path) -> "_Template":
        def given() -> dict[str, Any]:
            shared = {key: one for key, one in self.given().items() if key.startswith("AWS::") and "Stack" not in key}
            own = self.resolver.value(section(entry, "Properties").get("Parameters"))
            if isinstance(own, Unknown):
                own = dict.fromkeys(section(child.document, "Parameters"), own)
            return shared | {key: value for key, value in as_mapping(own).items() if value is not None}

        if len(self._parents) > MAX_NESTING:
            raise InputError(f"{entry.place}: stacks are nested past the limit of {MAX_NESTING}; break the loop")
        construct = re.sub(r"\.NestedStack/[^/]+$", "", self._path_of(name, entry))
        child = _Template(file, f"{self.prefix}{name}/", given, self.cdk, construct, self._application, self._budget)
        child._parents = [*self._parents, (self, entry)]
        return child


def _must_be_template(path: Path, template: Any) -> None:
    keys = template if isinstance(template, Block) else {}
    if isinstance(keys.get("Resources"), Block):
        return
    if "service" in keys and {"provider", "functions"} & set(keys):
        raise InputError(f"{path}: {SERVERLESS_ADVICE}")
    if "app" in keys or "artifacts" in keys:
        raise InputError(f"{path}: {CDK_ADVICE}")
    raise InputError(f"{path}: has no Resources, so it is no template; give SAM, CloudFormation or Terraform")
