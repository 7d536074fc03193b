import json

import pytest

THEIRS = {
    "model": "opus",
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "a"}]}]},
}


def test_installing_twice_and_uninstalling_keep_all_other_settings(machine, site):
    settings = machine.config / "settings.json"
    settings.write_text("\ufeff" + json.dumps(THEIRS, indent=1).replace("\n", "\r\n"))
    machine.install()
    once = settings.read_text()
    machine.install()

    assert (settings.read_text(), len(json.loads(once)["hooks"]["PreToolUse"])) == (once, 2)
    assert (machine.home / ".config/fuseone/tokens.json").stat().st_mode & 0o077 == 0
    assert machine.hook("uninstall").returncode == 0
    assert json.loads(settings.read_text()) == THEIRS


@pytest.mark.parametrize(
    ("text", "token", "cause"),
    [("{}", "fo_wrong", "401"), ("{}", None, "FUSEONE_TOKEN"), ("{,}", None, "not valid JSON")],
)
def test_nothing_is_installed_that_would_block_every_call(machine, site, text, token, cause):
    (machine.config / "settings.json").write_text(text)
    done = machine.hook("install", "--url", site.url, token=token)

    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert (machine.config / "settings.json").read_text() == text


def test_status_names_what_is_wrong(claude, site):
    path = claude.config / "settings.json"
    good = path.read_text()
    for spoiled, cause in [
        ("{}", "is in none of"),
        (good.replace('"block"', '"continue"'), "the tool would run"),
        (good.replace("PreSkillShellCommand", "Setup"), "PreSkillShellCommand"),
        (good.replace("/bin/fuseone", "/gone/fuseone"), "cannot be started"),
        (good.replace("claude-code", "nobody"), "no such agent"),
        (good.replace(site.url, f"{site.url}/other"), "no token"),
        (good.replace("{", '{"disableAllHooks": true,', 1), "disableAllHooks"),
    ]:
        path.write_text(spoiled)
        done = claude.hook("status")
        assert (done.returncode, cause in done.stdout) == (1, True), done.stdout + done.stderr


def test_managed_settings_hold_no_token_and_gate_a_session(machine, site, tmp_path):
    managed = tmp_path / "managed/managed-settings.json"
    place = ("--managed", "--settings", managed)
    assert machine.hook("install", *place, "--url", site.url, token=site.token).returncode == 0
    assert site.token not in managed.read_text()
    assert "no token" in machine.hook("status", *place).stdout

    machine.env["FUSEONE_TOKEN"] = site.token
    assert machine.hook("status", *place).returncode == 0
    assert site.run(machine.print("Go.", "--settings", managed)["session_id"]).get()["spend"][
        "turns"
    ]
