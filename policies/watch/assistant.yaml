# For watching an agent through `fuseone gateway` before there is a policy for it. Every call runs,
# and the trail says what would have been refused. Once it has seen some work, draft a real pack:
#
#   fuseone policy init --from-gateway draft

agents:
  assistant:
    mode: monitor
    tools: []
    # Ceilings bind in monitor mode too, so these are far above the usual ones.
    ceilings: {cost: 1000, tokens: 1000000000, turns: 10000, calls: 20000, steps: 200000}

# A turn costs nothing until its model has a rate. Its tokens are counted all the same.
# rates:
#   models:
#     anthropic/claude-sonnet-4-5: {input: 3, output: 15}
