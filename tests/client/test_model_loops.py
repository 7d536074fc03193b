"""The guide's loops, with the real `openai` and `anthropic` SDKs against the stand-in provider."""

from tests.client.site import snippets
from tests.client.test_guides import run_all
from tests.support.provider import Call, Provider, Reply

TOKENS = (1000, 100)


def test_the_guides_loops_and_chat(env, site, monkeypatch, capsys):
    look = [Call("lookup_order", {"order": "A17"})]
    asked = [Reply(calls=look, tokens=TOKENS), Reply("It has shipped.", tokens=TOKENS)]
    refunding = Reply(calls=[Call("refund", {"order": "A17", "amount": 500})])
    names = {}
    with Provider() as provider:
        provider.script(*asked * 3, refunding, Reply("Finance has to do that."))
        for name, url in (("OPENAI", provider.openai_url), ("ANTHROPIC", provider.anthropic_url)):
            monkeypatch.setenv(f"{name}_BASE_URL", url)
            monkeypatch.setenv(f"{name}_API_KEY", "test")
        monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)

        run_all(snippets("integrating/model-loops.md", "python"), names, capsys)

    told = [str(provider.requests[at].body["messages"][-1]) for at in (1, 3, 7)]
    assert ("shipped" in told[0], "shipped" in told[1], "finance" in told[2]) == (True,) * 3
    assert len(site.data(names["chat"]["run"], "message_received")) == 1
