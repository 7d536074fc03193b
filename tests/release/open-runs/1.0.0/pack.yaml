
tools:
  page: {effect: read, external: true, stall: false}
  look: {effect: read, labels: [pii], vouches_for: [{kind: email, field: email}]}
  count: {effect: read, stall: false}
  mail: {effect: write, if_vouched: {targets: {to: {kind: email, from: [input, record]}}}}
  post: {effect: write}
  quick: {effect: write, deadline: 1s}
  slow: {effect: write, deadline: 3650d}
  delete: {effect: destructive, paths: {path: [/srv/work]}}
  pay: {effect: financial}
agents:
  bot: {tools: ['*'], unattended: write, approval_expiry: 3650d, memory: true}
  hasty: {tools: ['*'], unattended: write, approval_expiry: 1s}
  watched: {tools: [page, post], mode: monitor}
  staged:
    tools: ['*']
    unattended: write
    stages: [{name: read, tools: [look], stops_when: answered.look > 0}, {name: write}]
rules:
  odd-pairs: {tools: [count], when: 'has(args.n) && (args.n / 2) % 2 == 1', then: block}
rates: {currency: USD, models: {acme/large: {input: 3, output: 15}}}
