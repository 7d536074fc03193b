"""What must hold after a round, judged from the clients' record and the tables alone.

Nothing of the product is imported. Each check yields one line for each breach that it finds.
"""

from tests.faults.promises import availability, gateway, limits, quorums, runs

PROMISES = (
    *runs.PROMISES,
    *limits.PROMISES,
    *quorums.PROMISES,
    *gateway.PROMISES,
    *availability.PROMISES,
)
