import subprocess
import sys
from pathlib import Path

import jsonschema_rs

from fuseone.api.openapi import document
from fuseone.api.routes import all_routes
from tests.support.driving import Run
from tests.support.in_memory import body


def test_every_example_is_a_body_that_its_route_and_its_schema_accept():
    described = document()
    for route in all_routes():
        if route.body:
            content = described["paths"][route.path]["post"]["requestBody"]["content"][
                "application/json"
            ]
            jsonschema_rs.validate(
                content["schema"] | {"components": described["components"]}, route.example
            )
            assert isinstance(body(route.body, **route.example), route.body)


def test_schemathesis_finds_no_500_and_no_answer_outside_the_schema(install, tmp_path):
    installation = install()
    server, token = installation.serve(), installation.token("fuzzer", "admin")
    run = Run.start(
        server.client(installation.token("bot", "integrator")), id="order-1042", input="hi"
    )
    run.ask("lookup_order", id="c1"), run.ask_turn(id="t1")
    approval = run.ask("refund", {"amount": 5})["approval"]
    (tmp_path / "schemathesis.toml").write_text(
        f'[parameters]\n"path.run" = "{run.id}"\n"path.approval" = "{approval}"\n"query.wait" = 0\n'
    )
    checks = "not_a_server_error,status_code_conformance,"
    checks += "content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += ["-H", f"Authorization: Bearer {token}", "--checks", checks, "--seed", "1"]
    command += [
        "--phases",
        "examples,fuzzing",
        "--max-examples",
        "10",
        "--generation-database",
        "none",
    ]
    # Revoking the fuzzer's own token would leave it nothing but 401s to find.
    command += ["--exclude-path", "/v1/tokens/{token}/revoke"]

    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert ran.returncode == 0, ran.stdout[-6000:] + server.log[-3000:]
    assert "request_failed" not in server.log
