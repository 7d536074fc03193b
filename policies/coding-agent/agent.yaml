# For Claude Code, through `fuseone hook --agent claude-code`. docs/policies/packs.md explains the choices.

agents:
  claude-code:
    tools: ["*"]
    unattended: write
    self_approval: true   # the developer answers at Claude Code's own prompt
    on_stall: block       # a search that keeps finding nothing is refused, and the session goes on
    ceilings: {calls: 20000, steps: 200000}
