"""JSON Schema for structs.

msgspec describes every other type. It can't describe a union of untagged structs, which a reply
may well hold, and it doesn't see the docstrings under fields.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

Json = dict[str, Any]

SCHEMAS = "#/components/schemas/"


class Components:
    """Describes types, and collects in `schemas` those that the descriptions refer to."""

    def __init__(self) -> None:
        self.schemas: Json = {}
        self._names: dict[type, str] = {}

    def describe(self, annotation: Any) -> Json:
        if _is_struct(annotation):
            return {"$ref": SCHEMAS + self._name(annotation)}
        if get_origin(annotation) in (Union, UnionType) and holds_struct(annotation):
            return {"anyOf": [self.describe(choice) for choice in get_args(annotation)]}
        [schema], enums = msgspec.json.schema_components(
            [self._without_structs(annotation)], ref_template=SCHEMAS + "{name}"
        )
        self.schemas |= enums
        return schema

    def _without_structs(self, annotation: Any) -> Any:
        """The same type, with a ready-made schema wherever there was a struct."""
        origin = get_origin(annotation)
        if not holds_struct(annotation):
            return annotation
        if origin in (None, Union, UnionType):
            return Annotated[Any, msgspec.Meta(extra_json_schema=self.describe(annotation))]
        return origin[tuple(map(self._without_structs, get_args(annotation)))]

    def _name(self, struct: type[msgspec.Struct]) -> str:
        if struct not in self._names:
            name = struct.__name__.lstrip("_")
            for package in reversed(struct.__module__.split(".")):
                if name in self.schemas:
                    name = package.title().replace("_", "") + name
            # Entered before its fields are read, since one of them may lead back to it.
            self._names[struct] = name
            self.schemas[name] = {}
            self.schemas[name] = self._object(struct)
        return self._names[struct]

    def _object(self, struct: type[msgspec.Struct]) -> Json:
        config, notes = struct.__struct_config__, _field_notes(struct)
        properties: Json = {}
        required = []
        if config.tag_field:
            properties[config.tag_field] = {"enum": [config.tag]}
            required.append(config.tag_field)
        for field in msgspec.structs.fields(struct):
            schema = properties[field.encode_name] = self.describe(field.type)
            if field.required:
                required.append(field.encode_name)
            elif isinstance(field.default, str | int | float):
                schema["default"] = field.default
            if field.name in notes:
                schema["description"] = notes[field.name]
        described: Json = {"type": "object", "properties": properties, "required": required}
        if struct.__doc__:
            described["description"] = inspect.cleandoc(struct.__doc__)
        if config.forbid_unknown_fields:
            described["additionalProperties"] = False
        return described


def holds_struct(annotation: Any) -> bool:
    return _is_struct(annotation) or any(map(holds_struct, get_args(annotation)))


def _is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)


def _field_notes(struct: type) -> dict[str, str]:
    notes: dict[str, str] = {}
    for base in reversed(struct.__mro__):
        if base.__module__.startswith("gateway."):
            notes |= _module_notes(base.__module__).get(base.__name__, {})
    return notes


@cache
def _module_notes(module: str) -> dict[str, dict[str, str]]:
    """By class and field, the docstrings that Python itself doesn't keep."""
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {
        node.name: {
            ast.unparse(field.target): inspect.cleandoc(str(note.value.value))
            for field, note in pairwise(node.body)
            if isinstance(field, ast.AnnAssign)
            and isinstance(note, ast.Expr)
            and isinstance(note.value, ast.Constant)
        }
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    }
