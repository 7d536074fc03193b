"""Approvals, and opening the content behind them and behind any step."""

from fuseone.api.route import get, post
from fuseone.service.runs import approvals, content

ROUTES = [
    get(
        "/v1/approvals",
        approvals.list_approvals,
        "List pending approvals, oldest first.",
        lane="urgent",
    ),
    get(
        "/v1/approvals/{approval}",
        approvals.get_approval,
        "Read an approval. With `wait`, answer once it is decided.",
        lane=None,
    ),
    post(
        "/v1/approvals/{approval}",
        approvals.answer_approval,
        "Approve or refuse. Whoever answers second gets 409.",
        {"decision": "approve", "note": "The address is the customer's."},
    ),
    post(
        "/v1/approvals/{approval}/withdraw",
        approvals.withdraw_approval,
        "Take back a question. The call may be asked for again.",
    ),
    post(
        "/v1/content/{ref}/open",
        content.open_content,
        "Open one item of content. The opening is sealed, with its reason.",
        {"reason": "Complaint 77: checking what was sent."},
        portable=True,
    ),
]
