"""Cost's figures are shared while the Gate is busy, but only among those who see the same."""

from tests.support.driving import Run
from tests.support.embedded import embedded

PACK = """
tools:
  quote_price: {effect: read, cost: 1}
  read_payslip: {effect: read, cost: 2}
agents:
  sales: {tools: [quote_price]}
  payroll: {tools: [read_payslip]}
rates: {currency: EUR}
"""


def test_a_department_is_never_given_figures_that_were_read_for_another(install, monkeypatch):
    monkeypatch.setattr("fuseone.service.process.sharing.KEPT_S", 600)
    monkeypatch.setattr("fuseone.store.pacing.SHARE", 1000)
    with embedded(install(PACK)) as site:
        Run.start(site.admin, agent="sales", id="a-sale").call("quote_price")
        Run.start(site.admin, agent="payroll", id="a-payslip").call("read_payslip")
        sales = site.client("sam", "auditor", agents=("sales",))
        site.service.pacer.load = lambda: 1

        everything, own = site.admin.get("/cost").text, sales.get("/cost").text
        filtered = site.admin.get("/cost?agent=sales").text

    assert "read_payslip" in everything and "a-payslip" in everything
    for page in (own, filtered):
        assert "quote_price" in page and "a-sale" in page and "payslip" not in page
