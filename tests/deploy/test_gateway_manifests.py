import json

import kubernetes_validate
from ruamel.yaml import YAML

from fuseone.cli.commands.gateway import command
from tests.deploy.test_manifests import CHART, DEPLOY, IMAGE, OWN_PACK, PASSWORDS, pod, run


def options_of(arguments):
    assert arguments[0] == "gateway"
    return command.make_context("gateway", arguments[1:]).params


def test_the_chart_gives_each_gateway_its_own_service_and_no_database():
    values = "--set=gateways.support.secret=keys,gateways.b.secret=token,gateways.b.agent=team/b"
    flags = ["--set=gateways.b.args={--wait,10}", values]
    rendered = run("helm", "template", "gate", CHART, IMAGE, OWN_PACK, *flags)
    assert rendered.returncode == 0, rendered.stderr
    items = [item for item in YAML(typ="safe").load_all(rendered.stdout) if item]
    named = {(item["kind"], item["metadata"]["name"]): item for item in items}
    for item in items:
        kubernetes_validate.validate(item, "1.36", strict=True)

    deployments = {name: item for (kind, name), item in named.items() if kind == "Deployment"}
    for name in deployments:
        selector = named["Service", name]["spec"]["selector"].items()
        labels = {n: d["spec"]["template"]["metadata"]["labels"] for n, d in deployments.items()}
        assert [n for n, each in labels.items() if selector <= each.items()] == [name]
    support, other = (deployments[f"gate-fuseone-gateway-{name}"] for name in ("support", "b"))
    assert "database" not in json.dumps(support) and "fuseone-keys" not in json.dumps(support)
    given = [options_of(pod(each)["containers"][0]["args"]) for each in (support, other)]
    assert [(each["agent"], each["hold_keys"], each["wait_s"]) for each in given] == [
        ("support", True, 45),
        ("team/b", False, 10),
    ]


def test_compose_starts_a_gateway_only_when_asked():
    def services(*flags):
        options = ["-f", DEPLOY / "compose.yaml", *flags, "config", "--format=json"]
        keys = {"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": "a key"}
        return json.loads(run("docker-compose", *options, **PASSWORDS, **keys).stdout)["services"]

    assert "gateway" not in services()
    gateway = services("--profile=gateway")["gateway"]
    assert options_of(gateway["command"])["hold_keys"]
    assert gateway["environment"]["ANTHROPIC_API_KEY"] == "a key"
    assert "PGPASSWORD" not in gateway["environment"]


def test_systemd_accepts_the_gateways_unit_and_rates_its_exposure_as_low(tmp_path):
    unit = tmp_path / "fuseone-gateway@support.service"
    text = (DEPLOY / "fuseone-gateway@.service").read_text()
    unit.write_text(text.replace("/opt/fuseone/bin/fuseone", "/bin/sh"))  # one that exists
    verified = run("systemd-analyze", "verify", unit)
    assert verified.returncode == 0 and unit.name not in verified.stderr, verified.stderr
    rated = run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    assert rated.returncode == 0, rated.stdout
