tools:
  lookup: {effect: read}
  fetch: {effect: read, external: true}
  send: {effect: write}
  pay: {effect: financial}
  slow: {effect: write, deadline: 1s}
  confirm: {effect: write}
  task: {effect: write}
  crash: {effect: write}
  environment: {effect: read}
  remote.send: {effect: write}
  pinned: {effect: read, pin: "PIN"}
  ordered: {effect: read, pin: "OLD_PIN"}
  apply_patch: {effect: write}
  untidy: {effect: read, stall: false}
  mcp.get_prompt: {effect: read}
  trigger-sampling-request: {effect: read}
  trigger-long-running-operation: {effect: read}

agents:
  worker: &worker
    tools: [lookup, fetch, send, pay, slow, confirm, task, crash, environment, pinned, "trigger-*"]
    unattended: write
    max_output_tokens: 500
  reader: {<<: *worker, tools: [send, remote.send, mcp.read_resource]}
  prompted: {<<: *worker, tools: [send, untidy, ordered, mcp.get_prompt]}
  metered: {tools: [send], unattended: write, allowance: 0.25}
  patcher: {tools: [apply_patch], unattended: write}
  asker: {<<: *worker, ask_at: 0.001}
  supervised: {tools: [Read, Write]}

rates:
  models:
    acme/stand-in: {input: 3, output: 15, cache_write_1h: 6, fees: {web_search: 0.01}}

rules:
  two-people: {tools: [pay], when: args.amount == 77, then: ask, quorum: 2}
  finance-only: {tools: [pay], when: args.amount == 88, then: ask, approvers: [finance]}
  too-much:
    tools: [pay]
    when: args.amount > 100
    then: block
    reason: That is too much.
