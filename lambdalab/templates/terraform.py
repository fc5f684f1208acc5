"""A Terraform module and the local modules under it, as a stack of resources. Nothing is fetched or run."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lambdalab.aws import cfn
from lambdalab.support.errors import InputError
from lambdalab.templates import terraform_names
from lambdalab.templates.hcl import LABELS, Body, Lazy, Scope, Uncounted, expression, read_hcl
from lambdalab.templates.hcl_functions import FAULTS, pairs
from lambdalab.templates.hcl_json import read_hcl_json
from lambdalab.templates.lambda_module import is_lambda_module, lambda_module
from lambdalab.templates.metadata import acceptances_in_comment
from lambdalab.templates.resources import Acceptance, Omission, Resource
from lambdalab.templates.size_limits import Budget, file_text
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import Place, Unknown, as_number, doubt_in, reference, text_of

MAX_MODULE_DEPTH = 20
CODE, VALUES = (".tf", ".tf.json"), (".tfvars", ".tfvars.json")  # how the names of its files end
_COST_OF_AN_INSTANCE = 10

Instance = tuple[Any, Scope, Unknown | None]  # its key, its scope, and any doubt that it exists


def read_terraform(path: Path, parameters: Mapping[str, Any], into: Stack, prefix: str = "") -> None:
    """A file is read with the rest of its folder, as Terraform does, but for files that it cannot share one with.

    A file of values is read as by `-var-file`. `prefix` tells its resources from those of other folders.
    """
    folder, budget = path if path.is_dir() else path.parent, Budget(path)
    files = _files(folder, VALUES)
    chosen = [file for file in files if file.name.startswith("terraform.tfvars")]
    chosen += [file for file in files if ".auto.tfvars" in file.name]
    chosen += [path] if path.name.endswith(VALUES) and path not in chosen else []
    into.omissions += [
        Omission(None, f"The values in {file.name}: give that file in place of its folder", Place(str(file), 1))
        for file in files
        if file not in chosen and not path.name.endswith(VALUES)
    ]
    values: dict[str, Any] = {}
    for file in chosen:
        values |= _variables_in(file, budget)
    blocks = _blocks(folder, budget, path if path.name.endswith(CODE) and not path.is_dir() else None)
    values |= {name: _given(value, blocks.get(("variable", name)), budget) for name, value in parameters.items()}
    root = _Module(folder, folder, blocks, prefix, lambda name: values.get(name, ...), budget, into.omissions, None)
    into.shared_files |= {body.place.file for labels, body in blocks.items() if labels[0] in ("variable", "local")}
    into.parameters += [labels[1] for labels in blocks if labels[0] == "variable"]
    into.resources += [replace(resource, stack=prefix, environment=prefix) for resource in root.resources()]


def declarations_in(folder: Path) -> dict[tuple[str, ...], Body]:
    """The resources and module calls of a folder, by the first two words of their addresses."""
    blocks = _blocks(folder, Budget(folder), None)
    return {labels[-2:]: body for labels, body in blocks.items() if labels[0] in ("resource", "module")}


def accepted_in(body: Body) -> tuple[Acceptance, ...]:
    return tuple(one for comment in body.comments for one in acceptances_in_comment(*comment))


def _files(folder: Path, endings: tuple[str, ...]) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.name.endswith(endings) and file.is_file())


def is_terraform(path: Path) -> bool:
    return bool(_files(path, CODE)) if path.is_dir() else path.name.endswith(CODE + VALUES)


def _given(value: Any, variable: Body | None, budget: Budget) -> Any:
    """As with `-var`, the text for a variable whose type is a collection is an expression."""
    if isinstance(value, str) and variable and "type" in variable.attributes and "(" in variable.source("type"):
        place = f"parameter {variable.labels[1]}"
        body = Body((), variable.place, {"value": (expression(value, place), variable.place)})
        return Scope(lambda _: Unknown(f"{place} refers to a name"), budget).attribute(body, "value")
    return value


def _variables_in(file: Path, budget: Budget) -> dict[str, Any]:
    if file.name.endswith(".tfvars.json"):
        with suppress(json.JSONDecodeError, TypeError):
            return {**json.loads(file_text(file))}
        raise InputError(f"{file}: is not a JSON object; run `terraform validate`")
    return Scope(lambda _: Unknown(f"{file} refers to a name"), budget).block(read_hcl(file, budget))


def _blocks(folder: Path, budget: Budget, first: Path | None) -> dict[tuple[str, ...], Body]:
    """The top-level blocks by their labels. Each local value counts as one."""
    files = sorted(_files(folder, CODE), key=_overrides)
    blocks: dict[tuple[str, ...], Body] = {}
    for file in dict.fromkeys([first, *files] if first and not _overrides(first) else files):
        own: dict[tuple[str, ...], Body] = {}
        for body in (read_hcl if file.suffix == ".tf" else read_hcl_json)(file, budget).blocks:
            if body.labels == ("locals",):
                own |= {("local", name): body for name in body.attributes}
            elif len(body.labels) == LABELS.get(body.labels[0]):
                own[body.labels] = body
        twice = [labels for labels in own if labels in blocks]
        if _overrides(file):
            own |= {labels: _overridden(blocks[labels], own[labels]) for labels in twice}
        elif twice and first:
            continue
        elif twice:
            raise InputError(f"{own[twice[0]].place}: {'.'.join(twice[0])} is declared twice; name one .tf file")
        blocks |= own
    return blocks


def _overrides(file: Path) -> bool:
    return file.name.removesuffix(".json").removesuffix(".tf").rpartition("_")[2] == "override"


def _overridden(old: Body, new: Body) -> Body:
    """What is a block in the native syntax may be an attribute in JSON."""
    names = {*new.attributes, *(block.labels[-1] for block in new.blocks)}
    attributes = {name: value for name, value in old.attributes.items() if name not in names}
    blocks = [block for block in old.blocks if block.labels[-1] not in names]
    return Body(old.labels, old.place, attributes | new.attributes, blocks + new.blocks)


class _Module:
    """One instance of a module. `given` has its inputs, with `...` for one that is not set."""

    def __init__(
        self,
        root: Path,
        folder: Path,
        blocks: Mapping[tuple[str, ...], Body],
        prefix: str,
        given: Callable[[str], Any],
        budget: Budget,
        unread: list[Omission],
        doubt: Unknown | None,
    ) -> None:
        self._folder, self._blocks, self._prefix, self._given = folder, blocks, prefix, given
        self._root, self._budget, self._unread, self._doubt = root, budget, unread, doubt
        self._scope = Scope(self._named, budget)
        self._known: dict[Any, Any] = {}

    def resources(self) -> Iterator[Resource]:
        for labels, body in self._blocks.items():
            for key, scope, doubt in self._instances(body) if labels[0] in ("resource", "module") else ():
                for resource in self._made_by(body, key, scope, self._doubt or doubt):
                    yield replace(resource, accepted=resource.accepted + accepted_in(body))

    def _made_by(self, body: Body, key: Any, scope: Scope, doubt: Unknown | None) -> Iterator[Resource]:
        name = self._id(body, key)
        if body.labels[0] == "resource":
            yield terraform_names.resource(body.labels[1], name, scope.block(body), body.place, doubt)
        elif module := self._module(body, key, scope, doubt):
            yield from module.resources()
        elif is_lambda_module(scope.attribute(body, "source")):
            yield from lambda_module(name, scope.block(body), doubt)
            what = f"The remote {name} is not fetched: it is read by its documented inputs"
            self._unread.append(Omission(None, what, body.place))
        else:
            yield Resource(name, cfn.REMOTE_MODULE, scope.block(body), body.place, doubt, terraform=True)

    def _once(self, key: Any, work: Callable[[], Any], meanwhile: Any = Unknown("it refers to itself")) -> Any:  # noqa: B008
        if key not in self._known:
            self._known[key] = meanwhile
            self._known[key] = work()
        return self._known[key]

    def _named(self, root: str) -> Any:
        if root == "path":
            return Lazy(lambda name: os.path.abspath(self._folder if name == "module" else self._root))
        if root in ("terraform", "self", "ephemeral"):
            return Lazy(lambda name: Unknown(f"{root}.{name} is known only at deployment"))
        if root == "data":
            return Lazy(lambda kind: Lazy(lambda name: self._data(kind, name)))
        labels = {"var": ("variable",), "local": ("local",), "module": ("module",)}.get(root, ("resource", root))
        return Lazy(lambda name: self._once((*labels, name), partial(self._declared, (*labels, name))))

    def _declared(self, labels: tuple[str, ...]) -> Any:
        if (body := self._blocks.get(labels)) is None:
            return Unknown(f"{' '.join(labels)} is not declared")
        if labels[0] == "variable":
            return self._variable(body)
        if labels[0] == "local":
            return self._scope.attribute(body, labels[1])
        instances = self._instances(body)
        objects = {key: Lazy(partial(self._attribute, body, key, scope, doubt)) for key, scope, doubt in instances}
        if instances and (doubt := instances[0][2]):
            return Uncounted(objects[None], doubt)
        return list(objects.values()) if "count" in body.attributes else objects.get(None, objects)

    def _variable(self, body: Body) -> Any:
        name, value = body.labels[1], self._given(body.labels[1])
        if self._scope.attribute(body, "sensitive") is True:
            return Unknown(f"variable {name} is sensitive")
        if value is ... or (value is None and self._scope.attribute(body, "nullable") is False):
            value = self._scope.attribute(body, "default", Unknown(f"variable {name} has no value"))
        try:
            return self._scope.typed(value, body.attributes["type"][0]) if "type" in body.attributes else value
        except InputError:
            raise
        except FAULTS:
            return Unknown(f"variable {name} is not of its type")

    def _data(self, kind: str, name: str) -> Any:
        body = self._blocks.get(("data", kind, name))
        if kind == "aws_iam_policy_document" and body and not {"count", "for_each"} & set(body.attributes):
            return Lazy(lambda _: self._once(body.labels, lambda: self._scope.block(body)))
        return Unknown(f"data.{kind}.{name} is read only at deployment")

    def _instances(self, body: Body) -> list[Instance]:
        return self._once(("instances", body.labels), lambda: list(self._counted(body)), [])

    def _counted(self, body: Body) -> Iterator[Instance]:
        self._budget.spend(_COST_OF_AN_INSTANCE)
        if "count" in body.attributes:
            count = as_number(self._scope.attribute(body, "count"))
            if isinstance(count, Unknown):
                yield None, self._scope.having(count=count), Unknown(count.reason, body.source("count"))
                return
            self._budget.spend(_COST_OF_AN_INSTANCE * max(count, 0))
            yield from ((index, self._scope.having(count={"index": index}), None) for index in range(int(count)))
        elif "for_each" in body.attributes:
            items = self._scope.attribute(body, "for_each")
            if not isinstance(items, list | dict) or doubt_in(*items):
                doubt = doubt_in(getattr(items, "doubt", items)) or Unknown("its for_each is not known")
                yield None, self._scope.having(each=doubt), Unknown(doubt.reason, body.source("for_each"))
                return
            self._budget.spend(_COST_OF_AN_INSTANCE * len(items))
            for key, item in pairs(items):
                yield text_of(key), self._scope.having(each={"key": key, "value": item}), None
        else:
            yield None, self._scope, None

    def _id(self, body: Body, key: Any) -> str:
        """Terraform's address, with no quotes, and no index where `count` only turns a resource on."""
        alone = key is None or (key == 0 and len(self._instances(body)) == 1)
        return self._prefix + ".".join(body.labels[-2:]) + ("" if alone else f"[{key}]")

    def _attribute(self, body: Body, key: Any, scope: Scope, doubt: Unknown | None, name: str) -> Any:
        own = self._id(body, key)
        if body.labels[0] == "resource":
            naming = "function_name" if body.labels[1] == "aws_lambda_function" else "name"
            if name in (naming, "bucket") or name not in body.attributes:
                return reference(own, name)
            return self._once((own, name), lambda: scope.attribute(body, name))
        if module := self._module(body, key, scope, self._doubt or doubt):
            return module._output(name)
        if name.startswith(("lambda_function_", "lambda_role_")) and is_lambda_module(scope.attribute(body, "source")):
            return reference(own, name.removeprefix("lambda_function_"))
        return Unknown(f"it comes from the remote {own}", reference(own))

    def _output(self, name: str) -> Any:
        return self._once(("output", name), lambda: self._scope.attribute(self._blocks["output", name], "value"))

    def _module(self, body: Body, key: Any, scope: Scope, doubt: Unknown | None) -> "_Module | None":
        source = scope.attribute(body, "source")
        if not isinstance(source, str) or not source.startswith(("./", "../")):
            return None
        folder, own = Path(os.path.normpath(self._folder / source)), self._id(body, key)
        if own.count("module.") > MAX_MODULE_DEPTH:
            raise InputError(f"{body.place}: modules are nested past the limit of {MAX_MODULE_DEPTH}; break the loop")
        blocks = self._once(folder, lambda: _blocks(folder, self._budget, None))
        if not blocks:
            raise InputError(f"{body.place}: the source of {own} holds no .tf file; check the path")
        given = partial(scope.attribute, body, default=...)
        shared = self._budget, self._unread
        return self._once(own, lambda: _Module(self._root, folder, blocks, f"{own}.", given, *shared, doubt))
