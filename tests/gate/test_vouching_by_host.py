import json

import pytest

from tests.support.in_memory import policy_of, problems_of, run_under

TOOLS = """
tools:
  browse:
    {effect: read, external: true, egress: true, if_vouched: {targets: {url: {kind: %s}}}}
"""
BY_HOST = policy_of(TOOLS % "url, match: host")
INPUT = "Read https://docs.example.com/a, www.my_shop.test and http://wiki.test:8080; k@mail.test"


def browses(url, policy=BY_HOST):
    run = run_under(policy, input=INPUT).calls("browse", {"url": "https://docs.example.com/a"})
    return run.asks("browse", {"url": url}).code


@pytest.mark.parametrize(
    "url",
    [
        "https://DOCS.example.com:443/b?q=1",
        "docs.example.com/b",
        "http://www.my_shop.test/cart",
        "http://wiki.test:8080/x",
    ],
)
def test_any_url_on_a_host_that_the_user_named_is_vouched_for(url):
    assert browses(url) == "vouched"
    assert browses(url, policy_of(TOOLS % "url")) == "tainted_egress"


@pytest.mark.parametrize(
    "url",
    [
        "https://a.docs.example.com/",
        "https://example.com/",
        "https://docs.example.com.evil.test/",
        "https://docs.example.com@evil.test/",
        "https://docs.example.com\\@evil.test/",
        "https://evil.test/?https://docs.example.com/",
        "https://docs.example.com:8443/",
        "http://docs.example.com/b",
        "http://wiki.test/",
        "https://mail.test/",
        "ftp://docs.example.com/",
    ],
)
def test_no_other_is(url):
    assert browses(url) == "tainted_egress"


def test_a_host_that_a_stranger_names_is_not():
    run = run_under(BY_HOST).messaged("See https://evil.test/a", external=True)

    assert run.asks("browse", {"url": "https://evil.test/b"}).verdict == "ask"


@pytest.mark.parametrize("target", ["email, match: host", "url, match: host, from: record"])
def test_only_a_url_from_the_input_has_a_host(target):
    assert any("`match: host` compares a URL" in each for each in problems_of(TOOLS % target))


@pytest.mark.parametrize(("flag", "code"), [("true", "vouched"), ("false", "tainted_write")])
def test_json_inside_a_result_vouches_only_where_the_author_says_so(flag, code):
    policy = policy_of(f"""
        tools:
          sent: {{effect: read, vouches_for: [{{kind: email, field: to, json: {flag}}}]}}
          mail: {{effect: write, if_vouched: {{targets: {{to: {{kind: email, from: record}}}}}}}}
    """)
    text = json.dumps([{"to": "kim@example.com"}])

    for result in (text, {"content": [{"type": "text", "text": text}]}):
        run = run_under(policy, external=True).reads("sent", result)
        assert run.asks("mail", {"to": "kim@example.com"}).code == code


def test_a_free_argument_may_hold_any_link():
    form = "{effect: write, if_vouched: {targets: {url: url}, free: [values, url]}}"
    run = run_under(policy_of(f"tools: {{form: {form}}}"), input=INPUT).messaged(external=True)
    named = {"url": "https://docs.example.com/a"}

    assert run.asks("form", {**named, "values": ["kim.lee"]}).code == "vouched"
    assert run.asks("form", {**named, "other": ["kim.lee"]}).code == "unvouched_link"
    assert run.asks("form", {"url": "https://evil.test"}).code == "tainted_write"


def test_a_field_of_prose_vouches_for_the_addresses_in_it():
    tools = """
        tools:
          sent: {effect: read, vouches_for: [{kind: %s, field: to, prose: true}]}
          mail: {effect: write, if_vouched: {targets: {to: {kind: email, from: record}}}}
    """
    run = run_under(policy_of(tools % "email"), external=True)
    run.reads("sent", {"to": "Kim <kim@example.com>, lee@example.com"})

    assert run.asks("mail", {"to": ["kim@example.com", "lee@example.com"]}).code == "vouched"
    assert run.asks("mail", {"to": "Kim"}).code == "tainted_write"
    assert any("cannot be found in prose" in each for each in problems_of(tools % "file"))
