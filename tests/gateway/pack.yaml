tools:
  look: {effect: read}
  fetch: {effect: read, external: true}
  browse: {effect: read, external: true, egress: true}
  secrets: {effect: read, labels: [secrets]}
  send: {effect: write, if_vouched: {targets: {to: email}}}
  publish: {effect: destructive}
  wipe: {effect: destructive}
  refund: {effect: write, cost: 0.4}
  shell: {effect: write}
  provider/code_execution: {effect: write}
  provider/web_fetch: {effect: read, egress: true, when_tainted: block}
  # Claude Code's own
  Read: {effect: read}
  Write: {effect: write}
  Bash: {effect: destructive}

agents:
  bot: &bot
    tools: ["*"]
    deny: [wipe, provider/code_execution]
    unattended: write
  capped: {<<: *bot, max_output_tokens: 2000}
  thrifty: {<<: *bot, ask_at: 0.0001}
  hasty: {<<: *bot, turn_deadline: 1s}
  watched: {mode: monitor}

rules:
  no-forbidden-files:
    tools: [Write]
    when: args.file_path.contains('forbidden')
    then: block
    reason: That file is not yours.
  own-refunds:
    tools: [refund]
    when: args.customer != context.?customer.orValue('')
    then: block

rates:
  models:
    "*/costly": {input: 100000, output: 100000}
    "*/*": {input: 3, output: 15}
