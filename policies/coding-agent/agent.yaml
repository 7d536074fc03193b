# For Claude Code, through `fuseone hook`. docs/policies/packs.md explains the choices.

agents:
  claude-code:
    tools: ["*"]
    unattended: write
    self_approval: true   # the developer answers at Claude Code's own prompt
    on_stall: block       # a search that keeps finding nothing is refused, and the session goes on
    stall_per_participant: true   # subagents may each read the same file
    # Tokens include the cached ones, which every turn reads again. Cost binds once you add rates.
    ceilings: {cost: 1000, tokens: 10000000000, turns: 20000, calls: 20000, steps: 400000}

rules:
  discarding-a-worktree:
    tools: [ExitWorktree]
    when: has(args.discard_changes) && args.discard_changes != false
    then: ask
    reason: This would remove a worktree that holds uncommitted or unmerged work.
