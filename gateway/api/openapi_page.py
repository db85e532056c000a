"""The API reference as one page, rendered here: it has no script and fetches nothing."""

import hashlib
import json
import re
from base64 import b64encode
from importlib.resources import files
from typing import Any

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup

from gateway.api.openapi_document import ERRORS
from gateway.api.openapi_types import SCHEMAS, Json

_TEMPLATES = files("gateway.api") / "templates"
_STYLE = (_TEMPLATES / "docs.css").read_text("utf-8")
_STYLE_HASH = b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()

CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

_LIMITS = {
    "minimum": "at least {:,}",
    "exclusiveMinimum": "above {:,}",
    "maximum": "at most {:,}",
    "exclusiveMaximum": "below {:,}",
    "maxLength": "up to {:,} characters",
    "maxItems": "up to {:,} items",
}
_EXAMPLES = {"string": "…", "boolean": False, "object": {}, "null": None}


def render_page(document: Json) -> str:
    schemas = document["components"]["schemas"]
    groups: dict[str, list[Json]] = {}
    for path, item in document["paths"].items():
        for method, operation in item.items():
            entry = operation | {"method": method.upper(), "path": path}
            entry["command"] = _command(entry, schemas)
            groups.setdefault(operation.get("tags", ["Other"])[0], []).append(entry)

    markdown = MarkdownIt(options_update={"html": False})
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "prose": lambda text: Markup(markdown.render(text or "")),
        "type": _type,
        "notes": _notes,
        "resolved": lambda schema: _resolved(schema, schemas),
    }
    return environment.from_string((_TEMPLATES / "docs.html").read_text("utf-8")).render(
        info=document["info"],
        # Apps' calls lead, and probes come last.
        groups=sorted(groups.items(), key=lambda g: (g[0] != "Retrieval", g[0] == "Health")),
        schemas=schemas,
        errors=ERRORS,
        style=Markup(_STYLE),
    )


def _choices(schema: Json) -> list[Json]:
    return schema.get("anyOf") or schema.get("oneOf") or [schema]


def _resolved(schema: Json, schemas: Json) -> Json:
    """The first thing other than null that a schema allows, with its reference followed."""
    first = min(_choices(schema), key=lambda choice: choice.get("type") == "null")
    return schemas[first["$ref"].removeprefix(SCHEMAS)] if "$ref" in first else first


def _type(schema: Json) -> Markup:
    if (choices := _choices(schema)) != [schema]:
        return Markup(" | ").join(map(_type, choices))
    if name := schema.get("$ref", "").removeprefix(SCHEMAS):
        return Markup('<a href="#type-{0}">{0}</a>').format(name)
    if "enum" in schema:
        return Markup(" | ").join(json.dumps(v, ensure_ascii=False) for v in schema["enum"])
    if "prefixItems" in schema:
        return Markup("[{}]").format(Markup(", ").join(map(_type, schema["prefixItems"])))
    for key, kind in (("items", "list"), ("additionalProperties", "map")):
        if isinstance(inner := schema.get(key), dict) and inner:
            return Markup("{} of ({})" if "anyOf" in inner else "{} of {}").format(
                kind, _type(inner)
            )
    kind = schema.get("format") or schema.get("contentEncoding") or schema.get("type", "any")
    return Markup(" | ").join(kind if isinstance(kind, list) else [kind])


def _notes(schema: Json) -> str:
    notes = [
        words.format(choice[key])
        for choice in _choices(schema)
        for key, words in _LIMITS.items()
        if key in choice
    ]
    if schema.get("default") not in (None, [], {}, ""):
        notes.append(f"default {json.dumps(schema['default'])}")
    return ", ".join(notes)


def _command(operation: Json, schemas: Json) -> str:
    """The call with curl, sending only what is required."""
    path = re.sub(r"\{(\w+)\}", lambda name: f"${name[1].upper()}", operation["path"])
    needed = [p for p in operation.get("parameters", ()) if p["in"] == "query" and p["required"]]
    query = "&".join(f"{p['name']}=${p['name'].upper()}" for p in needed)
    method = "" if operation["method"] == "GET" else f"-X {operation['method']} "
    lines = [f'curl {method}"$GATEWAY_URL{path}{"?" if query else ""}{query}"']
    if operation["x-roles"]:
        lines.append('-H "Authorization: Bearer $GATEWAY_API_KEY"')
    if media := operation.get("requestBody", {}).get("content", {}).get("application/json"):
        body = json.dumps(_example(media["schema"], schemas), ensure_ascii=False)
        lines.append(f"--json '{body}'")
    return " \\\n  ".join(lines)


def _example(schema: Json, schemas: Json) -> Any:
    schema = _resolved(schema, schemas)
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        fields = schema["properties"]
        return {name: _example(fields[name], schemas) for name in schema.get("required", ())}
    if schema.get("type") == "array":
        return [_example(schema.get("items") or {}, schemas)]
    return _EXAMPLES.get(schema.get("type", "object"), schema.get("minimum", 1))
