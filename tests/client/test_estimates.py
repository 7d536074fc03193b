"""A turn that the client cannot count is still reported, and the commands say so."""

from click.testing import CliRunner

from fuseone.cli.commands import runs


def test_a_turn_with_no_usage_and_an_odd_name_shows_as_an_estimate(gate, site):
    with gate.run("metered") as run, run.turn("acme", "stand-in") as turn:
        turn.report("reply", None, served_model="Stand in (preview)")

    def printed(*words):
        admin = site.admin.headers["authorization"].split()[-1]
        return CliRunner().invoke(runs.command, words, env={"FUSEONE_TOKEN": admin}).output

    assert "0.25 EUR (estimate)" in printed("list", "--search", run.id)
    assert "0.25 EUR of the cost" in printed("show", run.id)
