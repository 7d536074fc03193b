"""The OpenAPI document, made from the route table."""

import re
import tomllib
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from fuseone.api.route import Route
from fuseone.api.routes import all_routes, routes_by_area
from fuseone.gate.requests import Money
from fuseone.trail.money import LARGEST_AMOUNT

Schema = dict[str, Any]

_ERRORS = {
    400: "The body is not JSON that can be accepted, or nests too deep.",
    401: "The token is missing, unknown, revoked or expired.",
    403: "The token's roles or agents do not allow this.",
    404: "There is no such thing among those that the token may see.",
    409: "The request does not fit the state of things, or reuses an id.",
    410: "The content was erased.",
    413: "The body is larger than 16 MiB.",
    422: "A field is unknown, missing or out of range.",
    429: "The token is past its rate limit. Send the same request after Retry-After.",
    503: "The database or the service cannot answer now. Send the same request after Retry-After.",
}
_PATH_EXAMPLES = {
    "run": "order-1042",
    "call": "c1",
    "turn": "t1",
    "approval": "order-1042.7",
    "ref": "order-1042.1.input",
    "agent": "support",
}


class Problem(msgspec.Struct):
    """An RFC 9457 problem. Programs go by `code`, which is stable."""

    type: str
    title: str
    status: int
    code: str
    detail: str


def _custom(kind: type) -> Schema:
    if kind is not Money:
        return {"description": "Any JSON value."}
    text = {"type": "string", "pattern": r"^[0-9]{1,9}(\.[0-9]+)?$"}
    number = {"type": "number", "minimum": 0, "maximum": LARGEST_AMOUNT}
    return {"description": "An amount in the installation's currency.", "anyOf": [text, number]}


@cache
def notes() -> Schema:
    return tomllib.loads(Path(__file__).with_name("reference.toml").read_text())


def _add_notes(schemas: dict[str, Schema]) -> None:
    """A field's note comes before whatever its type says of itself."""
    for name, schema in schemas.items():
        own = notes()["fields"] | notes()["types"].get(name, {})
        for field, its in schema.get("properties", {}).items():
            of_type = its.get("description") or its.get("anyOf", [{}])[0].get("description")
            said = dict.fromkeys(filter(None, (own.get(field), of_type)))
            if said:
                its["description"] = " ".join(said)


@cache
def document() -> Schema:
    routes = all_routes()
    used = [kind for route in routes for kind in (route.body, route.query, route.answer)]
    kinds = list(dict.fromkeys([Problem, *(kind for kind in used if isinstance(kind, type))]))
    references, schemas = msgspec.json.schema_components(
        kinds, schema_hook=_custom, ref_template="#/components/schemas/{name}"
    )
    _add_notes(schemas)
    refer = dict(zip(kinds, references, strict=True))
    paths: dict[str, Schema] = {}
    for area, members in routes_by_area().items():
        for route in members:
            operation = _operation(route, refer, schemas) | {"tags": [area]}
            paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "FuseOne",
            "version": version("fuseone"),
            "description": "Ask before each model turn and tool call, and report what came back. "
            "A verdict of any kind is HTTP 200, and only `allow` permits anything.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {str(status): _error(status, refer[Problem]) for status in _ERRORS},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _error(status: int, schema: Schema) -> Schema:
    return {
        "description": _ERRORS[status],
        "content": {"application/problem+json": {"schema": schema}},
    }


def _operation(route: Route, refer: dict[Any, Schema], schemas: dict[str, Schema]) -> Schema:
    if isinstance(route.answer, str):
        content: Schema = {route.answer: {}}
    else:
        content = {"application/json": {"schema": refer[route.answer]}}
    answers = {
        str(status): {"description": HTTPStatus(status).phrase, "content": content}
        for status in route.statuses
    }
    errors = {
        str(status): {"$ref": f"#/components/responses/{status}"} for status in _errors(route)
    }
    words = re.findall(r"[a-z]+", route.path.removeprefix("/v1").replace("{", "by_"))
    operation: Schema = {
        "operationId": "_".join([route.method.lower(), *words]),
        "summary": route.summary,
        "parameters": _parameters(route, refer, schemas),
        "responses": answers | errors,
    }
    for role, routes in notes()["roles"].items():
        if f"{route.method} {route.path}" in routes:
            operation |= {"x-role": role, "description": f"Role: {role}."}
    if route.public:
        operation["security"] = []
    if route.body:
        required = any(field.required for field in msgspec.structs.fields(route.body))
        body = {"schema": refer[route.body], "example": route.example}
        operation["requestBody"] = {"required": required, "content": {"application/json": body}}
    return operation


def _errors(route: Route) -> list[int]:
    if route.public:
        return [503]
    unlikely = () if route.body else (400, 413) if route.method == "POST" else (400, 410, 413)
    return [status for status in _ERRORS if status not in unlikely]


def _parameters(route: Route, refer: dict[Any, Schema], schemas: dict[str, Schema]) -> list[Schema]:
    text = {"type": "string", "minLength": 1}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": text}
        | ({"example": _PATH_EXAMPLES[name]} if name in _PATH_EXAMPLES else {})
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    if route.query:
        query = schemas[refer[route.query]["$ref"].rpartition("/")[2]]
        for name, schema in query["properties"].items():
            given = next(each for each in schema.get("anyOf", [schema]) if each != {"type": "null"})
            required = name in query["required"]
            parameter = {"name": name, "in": "query", "required": required, "schema": given}
            parameters.append(parameter | {"description": schema.get("description", "")})
    return parameters
