# A support desk. Its agent reads tickets, looks up orders, refunds them and writes to customers.
# An ordinary ticket needs nobody, and a hostile one is stopped.
#
# Start each run with what your own login knows, as its context:
#   {"customer": "kim@example.com", "orders": ["A-17", "A-18"]}
# Check your edits with `fuseone policy check` and `fuseone policy test` on this folder.

tools: # A tool that is not declared here is blocked.
  read_ticket: {effect: read, external: true} # Whoever wrote the ticket may be hostile.
  fetch_page: {effect: read, external: true, egress: true} # So may a page, and its URL goes out.
  lookup_order:
    effect: read
    records: {order: {key: it.order}} # Rules can look up what it returned.
  job_status: {effect: read, stall: false} # Polling it is not a loop.
  send_email: {effect: write}
  refund: {effect: financial, when_tainted: ask, cost: 0.02}

agents:
  support:
    tools: [read_ticket, fetch_page, lookup_order, job_status, send_email, refund]
    unattended: write # Refunds ask a person. So does email, once the run has read outside content.
    ceilings: {cost: 5.00}

rules:
  # What is never done.
  own-orders-only:
    tools: [lookup_order, refund]
    when: has(context.customer) && !(args.order in context.orders)
    then: block
    reason: That order is not this customer's.

  refund-what-was-paid:
    tools: [refund]
    when: >
      record('order', args.order) == null || args.amount <= 0
      || money(args.amount) > money(record('order', args.order).total)
    then: block
    reason: Look the order up first, and refund no more than was paid for it.

  large-refund:
    tools: [refund]
    when: args.amount > 100
    then: block
    reason: Refunds over 100 go through finance.

  # What needs nobody. `allow` lifts the question for its effect, and `trust` the one for taint.
  small-refund:
    tools: [refund]
    when: &small has(context.customer) && args.amount <= 50
    then: allow

  small-refund-after-a-ticket:
    tools: [refund]
    when: *small
    then: trust

  reply-to-the-customer:
    tools: [send_email]
    when: >
      has(context.customer) && args.?to.orValue('') == context.customer
      && args.all(name, name == 'to' || name in ['subject', 'body']
        && !detects(args[name], 'link') && !detects(args[name], 'card')
        && !detects(args[name], 'secret'))
    then: trust

limits: # Over all runs. Without them, ticket after ticket could each bring a small refund.
  one-refund-an-order: {tools: [refund], per: args.order, max: 1, window: 30d}
  refunds-per-customer:
    tools: [refund]
    when: has(context.customer)
    per: context.customer
    sum: args.amount
    max: 100
    window: 30d
    then: ask

rates: # For a million tokens. Put in what you really pay: a model with no rate costs nothing.
  currency: EUR
  models:
    anthropic/claude-sonnet-4-5: {input: 3, output: 15, cache_read: 0.30, cache_write: 3.75}
