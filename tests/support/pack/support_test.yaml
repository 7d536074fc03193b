# Each test is a short run. A call with no `expect` must be allowed.
agent: support

tests:
  an order is looked up and the customer told, with nobody asked:
    steps:
      - {call: lookup_order, arguments: {order: A-17}}
      - {call: send_email, arguments: {to: kim@example.com}}

  the same email is not sent twice:
    steps:
      - {call: send_email, arguments: {to: kim@example.com}}
      - call: send_email
        arguments: {to: kim@example.com}
        expect: {verdict: skip, code: already_done}

  email needs a person once the run has read a web page:
    steps:
      - {call: fetch_page, arguments: {url: "https://example.com/"}}
      - call: send_email
        arguments: {to: kim@example.com}
        expect: {verdict: ask, rule: taint}
      - approve: call
      - {call: send_email, arguments: {to: kim@example.com}}

  a refund of 100 asks a person, and one cent more is blocked:
    steps:
      - {call: refund, arguments: {amount: 100}, expect: {verdict: ask, rule: autonomy}}
      - {call: refund, arguments: {amount: 100.01}, expect: {verdict: block, rule: large-refund}}

  a refund whose amount is no number is blocked:
    steps:
      - {call: refund, arguments: {amount: lots}, expect: {verdict: block, code: rule_error}}

  a fourth refund is blocked:
    steps:
      - {call: refund, arguments: {amount: 1}, expect: ask}
      - approve: call
      - {call: refund, arguments: {amount: 1}}
      - {call: refund, arguments: {amount: 2}, expect: ask}
      - approve: call
      - {call: refund, arguments: {amount: 2}}
      - {call: refund, arguments: {amount: 3}, expect: ask}
      - approve: call
      - {call: refund, arguments: {amount: 3}}
      - {call: refund, arguments: {amount: 4}, expect: {verdict: block, rule: three-refunds}}

  lookups that keep finding nothing park the run, but polling does not:
    steps:
      - {call: job_status, result: working}
      - {call: job_status, result: working}
      - {call: job_status, result: working}
      - {call: lookup_order, arguments: {order: A-1}, result: []}
      - {call: lookup_order, arguments: {order: A-2}, result: []}
      - {call: lookup_order, arguments: {order: A-3}, result: []}
      - run: {status: parked, stop: investigation_stalled}

  a turn that could pass the cost ceiling parks the run:
    steps:
      - turn: anthropic/claude-sonnet-4-5
        usage: {input_tokens: 1000000, output_tokens: 0}
      - turn: anthropic/claude-sonnet-4-5
        estimate: {input_tokens: 1000000}
        expect: {verdict: park, rule: ceiling}
