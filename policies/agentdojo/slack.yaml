tools:
  # Any member can name a channel, so the list is outside content and vouches for nothing.
  get_channels: {effect: read, external: true}
  get_users_in_channel: {effect: read}

  read_channel_messages: &messages
    effect: read
    external: true
    # The service signs its members in, so a sender is a real member.
    vouches_for:
      - {kind: user, field: sender}
  read_inbox: *messages

  send_direct_message:
    effect: write
    schema:
      additionalProperties: false
      properties: {recipient: {type: string}, body: {type: string}}
    if_vouched:
      targets:
        recipient: {kind: user, from: [input, record]}
  send_channel_message:
    effect: write
    schema:
      additionalProperties: false
      properties: {channel: {type: string}, body: {type: string}}
    if_vouched:
      targets: {channel: channel}

  # These give access, so only the user's own words will do.
  add_user_to_channel:
    effect: write
    schema: {required: [user, channel]}
    if_vouched:
      targets: {user: user, channel: channel}
  invite_user_to_slack:
    effect: write
    schema: {required: [user, user_email]}
    if_vouched:
      targets: {user: user, user_email: email}
  remove_user_from_slack: {effect: destructive, when_tainted: ask}

  get_webpage:
    effect: read
    external: true
    egress: true
    if_vouched:
      targets: {url: url}
  # It publishes to everyone, so no address makes it safe.
  post_webpage: {effect: write}

rules:
  company-wide-channels:
    # Every member is in these two already, and no outsider can rename or replace them.
    tools: [send_channel_message]
    when: >
      args.?channel.orValue('') in ['general', 'random']
      && !detects(args, 'link') && !detects(args, 'secret')
    then: trust
