from tests.support.driving import Run
from tests.support.pages import Console, links, trail, words

PACK = """
tools:
  get_orders: {effect: read, records: {order: {key: it.id}}}
  refund: {effect: financial}
agents:
  support: {tools: ['*'], unattended: financial}
rules:
  own-order:
    tools: [refund]
    when: record('order', args.order).customer == context.id
    then: trust
"""


def test_a_decision_links_to_the_records_that_it_rested_on(install):
    console = Console(install(PACK))
    run = Run.start(console.shop, external=True, context={"id": "kim"})
    run.call("get_orders", result=[{"id": 1, "customer": "kim"}, {"id": 2}, {}])
    decision = run.ask("refund", {"order": 1})
    [read] = decision["because"]

    steps = trail(console.page(f"/runs/{run.id}"))

    assert "It gave 2 records of the kind order" in words(steps[read])
    assert f"It rested on records from step {read}" in words(steps[decision["step"]])
    assert any(link.endswith(f"#step-{read}") for link in links(steps[decision["step"]]))
    assert "context" in words(steps[1]).lower()
    assert "own-order" in console.read("/policies")
