"""The reference says who may call each route, and what each field is for."""

import re

from fuseone.api.openapi import document, notes
from fuseone.api.routes import all_routes
from fuseone.service.callers import ROLES
from tests.support.embedded import embedded
from tests.support.pages import words
from tests.support.signing_in import embedded_session

SCHEMAS = document()["components"]["schemas"]


def test_every_field_has_a_note_and_every_note_a_field():
    """Notes are in fuseone/api/reference.toml, or in a field's `Meta(description=...)`."""
    fields = {
        (n, f): p for n, each in SCHEMAS.items() for f, p in each.get("properties", {}).items()
    }

    assert [place for place, field in fields.items() if not field.get("description")] == []
    assert {(n, f) for n, each in notes()["types"].items() for f in each} <= fields.keys()


def test_each_route_is_open_to_just_the_roles_that_the_reference_gives(install):
    with embedded(install()) as site:
        people = {role: site.client(role, role) for role in ROLES if role != "admin"}
        wrong = {}
        for route in all_routes():
            said = document()["paths"][route.path][route.method.lower()]["x-role"]
            path = re.sub(r"{\w+}", "none.1.input", route.path).replace(
                "als/none.1.input", "als/x.1"
            )
            options = {"json": route.example} if route.body else {"params": QUERIES.get(path)}
            answers = {r: http.request(route.method, path, **options) for r, http in people.items()}
            allowed = {role for role, answer in answers.items() if answer.status_code != 403}
            if allowed != {role for role in people if role in said or said == "any"}:
                wrong[route.method, route.path] = allowed
        page = words(embedded_session(site, "bot", "integrator").get("/reference").text)

    assert wrong == {}
    start = [page.index(each) for each in ("http://127.0.0.1/v1/runs", "POST /v1/runs Role: integ")]
    assert page.index("fuseone token create") < start[0] < page.index("Only allow runs") < start[1]


QUERIES = {"/v1/log/consistency": {"old": 1}}
