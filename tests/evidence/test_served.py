"""A running service, as an auditor meets it: over HTTP, with the commands, and with Go's tools."""

import asyncio
import csv
import json
import os
import shutil
import subprocess
import sys
from io import StringIO
from pathlib import Path

import pytest
from click.testing import CliRunner

from fuseone.cli.commands import export, key, restored, verify, witness
from fuseone.service.evidence.log import cover_all
from fuseone.service.reports.spreadsheets import csv_rows
from tests.evidence.trails import as_owner, keys_of, offline, start
from tests.support.driving import Run, ok
from tests.support.servers import eventually

GOPATH = Path("/usr/share/gocode")


@pytest.fixture(scope="module")
def server(module_site):
    async def widen(service):
        for wave in range(3):
            await asyncio.gather(*(start(service, f"wide-{wave}-{n}") for n in range(70)))
            await cover_all(service)

    module_site.operate(widen)
    return module_site.serve()


@pytest.fixture(scope="module")
def token(module_site):
    return module_site.token("eve", "auditor")


@pytest.fixture(scope="module")
def auditor(server, token):
    return server.client(token)


@pytest.fixture(scope="module")
def agent(module_site, server):
    return server.client(module_site.token("bot", "integrator"))


def fuseone(site, module, *arguments, **env):
    arguments = [str(each) for each in arguments]
    return CliRunner(env=site.env | env).invoke(module.command, arguments, catch_exceptions=False)


def test_a_new_step_comes_under_a_checkpoint_by_itself(auditor, agent):
    run = Run.start(agent)
    run.call("look")
    path = f"/v1/runs/{run.id}/inclusion?step=5"

    proof = eventually(lambda: (answer := agent.get(path)).status_code == 200 and answer.json())

    assert proof["entry"] == f"head {run.id} 0000000005 {run.steps()[-1]['seal']}"
    assert int(agent.get("/v1/checkpoint").text.splitlines()[1]) > proof["position"]
    assert ok(auditor.get(f"/v1/runs/{run.id}/verification"))["logged_steps"] == 5


@pytest.mark.skipif(
    not (shutil.which("go") and (GOPATH / "src/golang.org/x/mod").is_dir()),
    reason="needs Debian's golang-go and golang-golang-x-mod-dev",
)
def test_gos_own_verifier_accepts_checkpoints_and_proofs(
    module_site, server, auditor, token, tmp_path
):
    vkey = fuseone(module_site, key, "public").stdout.strip()
    fuseone(module_site, key, "rotate", "signing")
    flags = ("--key", vkey, "--url", server.url, "--once")
    assert fuseone(module_site, witness, tmp_path, *flags, FUSEONE_TOKEN=token).exit_code == 0
    listed = ok(auditor.get("/v1/log/checkpoints"))["checkpoints"]
    sizes = [each["size"] for each in listed]
    runs = ["a", "c", "wide-0-9", "wide-1-69", "wide-2-0", "$installation"]
    given = {
        "key": vkey,
        "checkpoints": [each["note"] for each in listed] + [(tmp_path / "latest.txt").read_text()],
        "inclusions": [
            ok(auditor.get(f"/v1/runs/{run}/inclusion?size={sizes[0]}")) for run in runs
        ],
        "consistencies": [
            ok(auditor.get("/v1/log/consistency", params={"old": old, "size": size}))
            for size in (sizes[0], sizes[-7], sizes[-8])
            for old in sizes
            if old <= size
        ],
    }
    source, program = Path(__file__).with_name("outsider.go"), tmp_path / "outsider"
    env = os.environ | {"GO111MODULE": "off", "GOPATH": str(GOPATH), "GOFLAGS": ""}
    subprocess.run(["go", "build", "-o", program, source], env=env, check=True)

    def outsider():
        return subprocess.run([program], input=json.dumps(given), capture_output=True, text=True)

    counts = [str(len(given[part])) for part in ("checkpoints", "inclusions", "consistencies")]
    assert sizes[0] > 200
    assert outsider().stdout.split() == counts
    given["inclusions"][0]["position"] += 1
    assert outsider().returncode == 1


def test_a_proof_that_cannot_exist_is_a_clear_error(auditor):
    codes = [
        auditor.get(path).json()["code"]
        for path in (
            "/v1/log/consistency?old=0",
            "/v1/log/consistency?old=9&size=8",
            "/v1/log/consistency?old=1&size=999999",
            "/v1/runs/a/inclusion?step=10",
            "/v1/runs/nope/inclusion",
        )
    ]

    assert codes == [
        "invalid_request",
        "invalid_size",
        "invalid_size",
        "not_logged",
        "run_not_found",
    ]


def test_an_export_over_http_verifies_and_is_on_record(module_site, auditor):
    answer = auditor.post("/v1/exports", json={"content": True, "reason": "Quarterly audit"})
    steps = ok(auditor.get("/v1/installation/steps?limit=1000"))["steps"]

    assert offline(module_site, answer.content).intact
    assert "attachment" in answer.headers["content-disposition"]
    assert (steps[-1]["kind"], steps[-1]["data"]["content"]) == ("export_made", True)
    assert steps[-1]["actor"].startswith("p")


def test_only_an_auditor_exports_and_only_what_they_may_see(module_site, server, agent):
    narrow = server.client(module_site.token("nan", "auditor", agents=("other",)))
    own = server.client(module_site.token("own", "auditor", agents=("support",)))

    for path in ("/v1/exports", "/v1/exports/decisions"):
        assert agent.post(path, json={"run": "a"}).status_code == 403
        assert narrow.post(path, json={"run": "a"}).status_code == 404
        assert b'"a"' not in narrow.post(path, json={}).raise_for_status().content
        assert own.post(path, json={"run": "a"}).status_code == 200
    assert narrow.get("/v1/runs/a/verification").status_code == 404
    assert agent.get("/v1/runs/$installation/inclusion").status_code == 403


def test_the_csv_has_one_row_for_each_decision(auditor, agent):
    run = Run.start(agent)
    run.call("fetch")
    run.ask("send")

    def rows(**extent):
        return list(
            csv.DictReader(StringIO(auditor.post("/v1/exports/decisions", json=extent).text))
        )

    shown = [
        [row[name] for name in ("step", "agent", "tool", "verdict")] for row in rows(run=run.id)
    ]
    assert shown == [["2", "support", "fetch", "allow"], ["6", "support", "send", "ask"]]
    assert rows(to="2020-01-01") == []
    assert len(rows()) >= 8


def test_no_cell_becomes_a_formula():
    row = ["=1+1", "@sum", " -2", "\t+x", -2, "a,b", None]

    assert csv_rows([row]) == b"'=1+1,'@sum,' -2,'\t+x,-2,\"a,b\",\r\n"


def test_the_commands_export_and_verify_with_their_exit_codes(site, tmp_path):
    vkey, bundle, kept = fuseone(site, key, "public").stdout, tmp_path / "all", tmp_path / "kept"
    assert fuseone(site, verify, "--keep", kept).exit_code == 0
    assert fuseone(site, restored, "--reason", "A drill").exit_code == 0
    assert fuseone(site, export, "--content", "-o", bundle).exit_code == 0
    assert fuseone(site, export, "--run", "nope", "-o", bundle).exit_code == 1

    sound = fuseone(site, verify, bundle, "--key", vkey, "--since", kept)
    assert (sound.exit_code, sound.stdout.split()[0]) == (0, "Intact.")
    assert "restored from a backup" in sound.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all", "kept"]
    assert bundle.stat().st_mode & 0o777 == 0o600

    as_owner(site, "UPDATE steps SET run_id = E'b\\x1b[2J' WHERE run_id = 'b' AND seq = 9")
    broken = fuseone(site, verify)
    assert broken.exit_code == 1
    assert "run b, step 9:" in broken.stdout
    assert "\x1b" not in broken.stdout
    assert json.loads(fuseone(site, verify, "--json").stdout)["faults"][0]["step"] == 9


def test_what_cannot_be_checked_exits_2(site, tmp_path):
    (tmp_path / "junk").write_text("hello")
    vkey = str(keys_of(site).verifier_keys[0])
    fuseone(site, key, "create", FUSEONE_KEYS=str(tmp_path / "other"))
    nowhere = f"postgresql://fuseone@/fuseone?host={tmp_path}"

    results = [
        fuseone(site, verify, tmp_path / "junk", "--key", vkey),
        fuseone(site, verify, tmp_path / "junk"),
        fuseone(site, verify, tmp_path / "junk", "--key", vkey[:-2]),
        fuseone(site, verify, "--since", tmp_path / "junk"),
        fuseone(site, verify, FUSEONE_KEYS=str(tmp_path / "other")),
        fuseone(site, verify, FUSEONE_KEYS=str(tmp_path / "none")),
        fuseone(site, verify, FUSEONE_DATABASE_URL=nowhere),
    ]

    assert [result.exit_code for result in results] == [2] * 7


def test_checking_a_bundle_loads_no_service_database_or_network_code():
    script = "import sys, fuseone.cli.commands.verify; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout

    assert "fuseone.verifier.bundle" in loaded.split()
    assert not {"fuseone.service", "fuseone.store", "psycopg", "httpx"} & set(loaded.split())
