"""Approvals, and opening the content behind them and behind any step."""

from fuseone.api.route import Route
from fuseone.gate import requests
from fuseone.gate.views import ApprovalView
from fuseone.service.runs import approvals, content, reading

ROUTES = [
    Route(
        "GET",
        "/v1/approvals",
        approvals.list_approvals,
        "List pending approvals, oldest first.",
        approvals.ApprovalPage,
        query=approvals.ApprovalFilter,
    ),
    Route(
        "GET",
        "/v1/approvals/{approval}",
        approvals.get_approval,
        "Read an approval. With `wait`, answer once it is decided.",
        ApprovalView,
        query=reading.Wait,
    ),
    Route(
        "POST",
        "/v1/approvals/{approval}",
        approvals.answer_approval,
        "Approve or refuse. Whoever answers second gets 409.",
        ApprovalView,
        body=requests.Answer,
        example={"decision": "approve", "note": "The address is the customer's."},
    ),
    Route(
        "POST",
        "/v1/approvals/{approval}/withdraw",
        approvals.withdraw_approval,
        "Take back a question. The call may be asked for again.",
        ApprovalView,
    ),
    Route(
        "POST",
        "/v1/content/{ref}/open",
        content.open_content,
        "Open one item of content. The opening is sealed, with its reason.",
        content.Opened,
        body=requests.Open,
        example={"reason": "Complaint 77: checking what was sent."},
    ),
]
