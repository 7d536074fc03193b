"""deploy/ as far as it can be checked without a container engine, a cluster or a booted systemd."""

import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
from ruamel.yaml import YAML

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm/fuseone"
IMAGE = "--set=image.repository=example.test/fuseone"
OWN_PACK = "--set=policies.configMap=pack"
PASSWORDS = {
    "POSTGRES_PASSWORD": "super",
    "FUSEONE_OWNER_PASSWORD": "owner's @/secret",
    "FUSEONE_SERVICE_PASSWORD": "service",
}


def run(program, *arguments, **environment):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    command = [program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def render(*options):
    rendered = run("helm", "template", "gate", CHART, IMAGE, *options)
    assert rendered.returncode == 0, rendered.stderr
    return {item["kind"]: item for item in YAML(typ="safe").load_all(rendered.stdout) if item}


@pytest.fixture(scope="module")
def chart(tmp_path_factory):
    pack = tmp_path_factory.mktemp("pack") / "pack.yaml"
    pack.write_text("tools:\n  look: {effect: read}  # {{ not a template }}\n")
    return render(
        rf"--set-file=policies.files.pack\.yaml={pack}",
        "--set=publicUrl=https://gate.example.test,image.pullSecrets={pull}",
        "--set=env[0].name=TZ,env[0].value=UTC,podAnnotations.scrape=true",
    )


def pod(workload):
    return workload["spec"]["template"]["spec"]


def test_the_chart_passes_lint_and_the_kubernetes_schemas(chart):
    lint = run("helm", "lint", "--strict", CHART, IMAGE, OWN_PACK)
    assert lint.returncode == 0, lint.stdout
    assert set(chart) == {"ConfigMap", "Deployment", "Job", "PodDisruptionBudget", "Service"}
    for resource in chart.values():
        kubernetes_validate.validate(resource, "1.36", strict=True)


def test_only_the_migration_job_is_given_the_owners_password_and_it_gets_no_keys(chart):
    job, replicas = json.dumps(chart["Job"]), json.dumps(chart["Deployment"])
    assert "fuseone-database-owner" in job and "fuseone-database-owner" not in replicas
    assert "fuseone-keys" in replicas and "fuseone-keys" not in job


def test_the_service_reaches_the_replicas_and_not_the_job(chart):
    selector = chart["Service"]["spec"]["selector"].items()
    assert selector <= chart["Deployment"]["spec"]["template"]["metadata"]["labels"].items()
    assert not selector <= chart["Job"]["spec"]["template"]["metadata"]["labels"].items()


def test_the_pack_is_mounted_as_it_was_written(chart):
    volumes = {volume["name"]: volume for volume in pod(chart["Deployment"])["volumes"]}
    assert volumes["policies"]["configMap"]["name"] == chart["ConfigMap"]["metadata"]["name"]
    assert chart["ConfigMap"]["data"]["pack.yaml"].endswith("# {{ not a template }}\n")


def test_kubernetes_waits_longer_than_the_drain_even_with_quoted_numbers():
    replicas = render(OWN_PACK, "--set-string=graceSeconds=100,replicas=3")["Deployment"]
    [container] = pod(replicas)["containers"]
    assert {"name": "FUSEONE_GRACE_S", "value": "100"} in container["env"]
    assert pod(replicas)["terminationGracePeriodSeconds"] == 110
    assert replicas["spec"]["replicas"] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([OWN_PACK], "set image.repository"),
        ([IMAGE], "exactly one of policies.configMap and policies.files"),
        ([IMAGE, OWN_PACK, "--set=replicaCount=3"], "replicaCount"),
    ],
)
def test_missing_or_misspelt_values_are_named(options, message):
    refused = run("helm", "template", CHART, *options)
    assert refused.returncode and message in refused.stderr


def test_compose_migrates_as_the_owner_and_serves_as_the_restricted_role():
    options = ["-f", DEPLOY / "compose.yaml", "config", "--format=json"]
    resolved = run("docker-compose", *options, **PASSWORDS)
    assert resolved.returncode == 0, resolved.stderr
    services = json.loads(resolved.stdout)["services"]
    assert services["migrate"]["environment"]["PGPASSWORD"] == "owner's @/secret"
    assert "owner" not in json.dumps(services["fuseone"])
    assert "ports" not in services["postgres"]
    for service in services.values():
        for mount in service.get("volumes", ()):
            assert mount["type"] == "volume" or Path(mount["source"]).exists()


def test_compose_has_no_default_password():
    refused = run("docker-compose", "-f", DEPLOY / "compose.yaml", "config")
    assert refused.returncode and "choose a password" in refused.stderr


def test_the_chart_and_compose_name_this_version(chart):
    version = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["version"]

    assert pod(chart["Job"])["containers"][0]["image"].endswith(f":{version}")
    assert f"image: fuseone:{version}\n" in (DEPLOY / "compose.yaml").read_text()


def test_systemd_accepts_the_unit_and_rates_its_exposure_as_low(tmp_path):
    unit = tmp_path / "fuseone.service"
    text = (DEPLOY / unit.name).read_text()
    unit.write_text(text.replace("/opt/fuseone/bin/fuseone", "/bin/sh"))  # one that exists
    verified = run("systemd-analyze", "verify", unit)
    assert verified.returncode == 0 and unit.name not in verified.stderr, verified.stderr
    rated = run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    assert rated.returncode == 0, rated.stdout
