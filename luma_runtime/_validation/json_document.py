"""What can be known of a JSON Schema before any value: is it right, and what does it declare."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import jsonschema
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from luma_runtime._faults import warn_once
from luma_runtime._validation.checks import kind_of
from luma_runtime._values.errors import SettingError


class Tagged(NamedTuple):
    """A union whose members differ by the constant value of one field."""

    name: str
    tag: str
    members: dict[int, tuple[str, list[Any]]]  # by the branch's index: its name and tag values


def as_text(schema: object) -> str:
    def plain(value: object) -> dict[Any, Any]:
        if isinstance(value, Mapping):
            return dict(value)
        raise TypeError(f"it holds a {type(value).__name__}")

    try:
        return json.dumps(schema, default=plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise SettingError(f"the schema is not JSON: {error}") from None


class Document:
    def __init__(self, text: str) -> None:
        self.root = json.loads(text)
        self.names: set[str] = set()
        self.tagged: dict[int, Tagged] = {}  # by the id of the list of branches
        self.dynamic = '"$dynamicRef"' in text or '"$recursiveRef"' in text
        self._seen: set[int] = set()
        try:
            self._read()
        except jsonschema.SchemaError as error:
            raise SettingError(f"wrong JSON Schema at {error.json_path}: {error.message}") from None
        except Unresolvable as error:
            raise SettingError(
                f"the schema has no {error.ref!r}, and a remote $ref is never fetched"
            ) from None
        except (re.error, RecursionError, TypeError, AttributeError, ValueError) as error:
            raise SettingError(f"wrong JSON Schema: {error}") from None

    def _read(self) -> None:
        self.dialect: Any = validator_for(self.root, default=jsonschema.Draft202012Validator)
        if self.dialect is jsonschema.Draft3Validator:
            raise ValueError("draft 3 is not supported")
        self.dialect.check_schema(self.root)
        self._specification = specification_with(self.dialect.META_SCHEMA["$schema"])
        resource = self._specification.create_resource(self.root)
        resolver = Registry().resolver_with_root(resource)
        self._visit(resource, resolver)
        self.kinds = _kinds(self.root, resolver, set())

    def _visit(self, resource: Resource[Any], resolver: Any) -> None:
        schema = resource.contents
        if not isinstance(schema, dict) or id(schema) in self._seen:
            return
        self._seen.add(id(schema))
        if validator_for(schema, default=self.dialect) is self.dialect:
            schema.pop("$schema", None)  # or jsonschema would switch back to its own class
        self._note(schema, resolver)
        for inner in resource.subresources():
            self._visit(inner, resolver.in_subresource(inner))
        for keyword in ("$ref", "$dynamicRef"):
            if keyword in schema:
                target = resolver.lookup(schema[keyword])
                if id(target.contents) not in self._seen:
                    self.dialect.check_schema(target.contents)
                self._visit(self._specification.create_resource(target.contents), target.resolver)

    def _note(self, schema: dict[str, Any], resolver: Any) -> None:
        self.names.update(schema.get("properties", ()), schema.get("required", ()))
        for keyword in ("dependentRequired", "dependencies"):
            for name, needs in schema.get(keyword, {}).items():
                self.names.update([name], needs if isinstance(needs, list) else ())
        for pattern in schema.get("patternProperties", ()):
            re.compile(pattern)
        for keyword in ("$defs", "definitions"):
            for name, inner in schema.get(keyword, {}).items():
                if isinstance(inner, dict):
                    inner.setdefault("title", name)
        for keyword in ("anyOf", "oneOf"):
            if tagged := _tagged(schema, schema.get(keyword, ()), resolver):
                self.tagged[id(schema[keyword])] = tagged
        name = schema.get("format")
        if name is not None and name not in self.dialect.FORMAT_CHECKER.checkers:
            warn_once(
                f"format {name}",
                f'the format "{name}" is not checked: jsonschema has no checker for it here '
                '(most come with `pip install "jsonschema[format-nongpl]"`)',
            )


def constants(schema: Any) -> list[Any]:
    if not isinstance(schema, dict):
        return []
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _tagged(union: dict[str, Any], branches: Any, resolver: Any) -> Tagged | None:
    objects = {}
    for index, branch in enumerate(branches):
        name = None
        if isinstance(branch, dict) and "$ref" in branch:
            name = branch["$ref"].rpartition("/")[2]
            branch = resolver.lookup(branch["$ref"]).contents
        if isinstance(branch, dict) and "properties" in branch:
            objects[index] = (branch.get("title", name), branch["properties"])
        elif not isinstance(branch, dict) or "object" in branch.get("type", "object"):
            return None  # an object could take this branch with no tag
    if len(objects) < 2:
        return None
    for tag in next(iter(objects.values()))[1]:
        values = {index: constants(fields.get(tag)) for index, (_, fields) in objects.items()}
        every = [repr(value) for found in values.values() for value in found]
        if all(values.values()) and len(set(every)) == len(every):
            members = {i: (objects[i][0] or str(found[0]), found) for i, found in values.items()}
            title = union.get("title") or " | ".join(name for name, _ in members.values())
            return Tagged(title, tag, members)
    return None


def _kinds(schema: Any, resolver: Any, seen: set[int]) -> set[str]:
    if not isinstance(schema, dict) or id(schema) in seen:
        return set()
    seen.add(id(schema))
    if "type" in schema:
        return {schema["type"]} if isinstance(schema["type"], str) else set(schema["type"])
    found = {kind_of(value) for value in constants(schema)}
    if "$ref" in schema:
        target = resolver.lookup(schema["$ref"])
        found |= _kinds(target.contents, target.resolver, seen)
    for keyword in ("allOf", "anyOf", "oneOf"):
        for branch in schema.get(keyword, ()):
            found |= _kinds(branch, resolver, seen)
    return found
