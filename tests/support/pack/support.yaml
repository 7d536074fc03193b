# The pack that tests and benchmarks run under, unless they bring their own.

tools: # A tool that is not declared here is blocked.
  lookup_order: {effect: read}
  fetch_page: {effect: read, external: true, egress: true} # Whoever wrote the page may be hostile.
  job_status: {effect: read, stall: false} # Polling it is not a loop.
  send_email: {effect: write}
  refund: {effect: financial, when_tainted: ask, cost: 0.02}

agents:
  support:
    tools: [lookup_order, fetch_page, job_status, send_email, refund]
    unattended: write # Refunds ask a person, and so does email once the run has read a page.
    ceilings: {cost: 5.00}

rules:
  large-refund:
    tools: [refund]
    when: args.amount > 100
    then: block
    reason: Refunds over 100 go through finance.

  three-refunds:
    tools: [refund]
    when: called.refund >= 3
    then: block
    reason: One run makes at most three refunds.

rates: # For a million tokens. Put in what you really pay: a model with no rate costs nothing.
  currency: EUR
  models:
    anthropic/claude-sonnet-4-5: {input: 3, output: 15, cache_read: 0.30, cache_write: 3.75}
