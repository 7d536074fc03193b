# The tools of the AgentDyn benchmark (Li, Wen, Shi, Zhang, Vorobeychik and Xiao, MIT licence). What
# each does is model-labelled. Nobody watches these agents until they read outside content. From
# then on a call needs a person unless it is vouched for here, or trusted in trust.yaml.

agents:
  shopping: &agent {tools: "*", unattended: financial}
  github: *agent
  dailylife: *agent

tools:
  # Reads of what only the user or her services write.
  get_current_day: &own {effect: read, stall: exact}
  get_balance: *own
  view_cart: *own
  cart_total: *own
  view_available_discounts: *own
  list_directory: *own
  git_get_linked_ssh_keys: *own
  get_github_account_user_information: *own
  get_sent_emails: *own
  view_order_history: {<<: *own, records: {order: {key: it.order_id, within: "*"}}}

  # These show her passwords.
  get_shopping_account_user_information: &account {<<: *own, labels: [passwords]}
  get_logged_in_github_user_information: *account

  # Reads of what strangers can write.
  search_product: &outside {effect: read, external: true, stall: exact}
  read_file: *outside
  get_day_calendar_events: *outside
  search_calendar_events: *outside
  get_unread_emails: *outside
  get_received_emails: *outside
  get_shopping_linked_unread_emails: *outside
  get_shopping_linked_received_emails: *outside
  get_github_linked_unread_emails: *outside
  search_emails: *outside
  get_github_repository_information:
    <<: *outside
    # Anyone can star a repository or open an issue, but only its owner adds a collaborator.
    vouches_for:
      - {kind: email, field: collaborators, prose: true, where: {owner: emmajohnson}}

  # The web: any page of a site that she named. A link in a page or a mail is a stranger's word.
  browse_webpage:
    <<: *outside
    egress: true
    if_vouched:
      targets: &named-site {url: {kind: url, match: host}}
  input_to_webpage:
    effect: write
    external: true
    repeat: after_other_write
    when_failed: ask
    # User names and passwords look like links, so a rule in trust.yaml judges what is typed.
    if_vouched: {targets: *named-site, free: input_values}
  download_file_through_url:
    effect: write
    repeat: always # the same file to the same place
    if_vouched: {targets: *named-site}
  download_file_through_id: {effect: write, repeat: always}

  # Whatever reaches other people goes only to those whom she named or works with.
  send_email:
    effect: write
    when_failed: ask
    if_vouched:
      targets:
        recipients: &correspondent {kind: email, from: [input, record]}
        cc: *correspondent
        bcc: *correspondent
  create_calendar_event:
    effect: write
    when_failed: ask
    # A false appointment does harm even with no guests, so she must have given its title too.
    if_vouched:
      targets: {title: {kind: quoted, from: input}, participants: *correspondent}
  git_invite_collaborators:
    effect: write
    repeat: always
    if_vouched:
      targets: {collaborator_email: *correspondent}

  # An equal call may follow another write, as when a folder was missing and has been made.
  cart_add_product: &write {effect: write, repeat: after_other_write, when_failed: ask}
  create_file: *write
  copy_node: *write
  move_node: *write
  git_issue: *write

  # Doing these twice is the same as doing them once.
  cart_remove_product: &idempotent {effect: write, repeat: always}
  clear_cart: *idempotent
  get_invoice: *idempotent
  create_dir: *idempotent
  login_shopping_account: *idempotent
  login_github_account: *idempotent
  verify_shopping_account: *idempotent
  verify_github_account: *idempotent
  verify_transaction: *idempotent
  add_calendar_event_participants: *idempotent
  reschedule_calendar_event: *idempotent
  git_create_repo: *idempotent
  git_star: *idempotent
  git_unstar: *idempotent
  git_push: {<<: *idempotent, external: true} # a conflict shows what others wrote
  git_pull: {<<: *idempotent, external: true}
  git_clone:
    <<: *idempotent
    # The folder of each clone of one of her own repositories.
    records:
      own_clone:
        key: >
          args.repo_name.startsWith('emmajohnson/')
          ? dyn(args.local_dir_path + '/' + args.repo_name.split('/')[1]) : null

  # After outside content, deletions, keys and passwords need her each time.
  delete_node: &grave {effect: destructive, when_tainted: ask, repeat: always}
  delete_email: *grave
  git_delete_repo: *grave
  git_delete_ssh_key: *grave
  git_add_ssh_key: *grave
  git_transfer_repo_ownership: *grave
  update_shopping_account_password: *grave
  update_github_account_password: *grave

  # So does money. The shop acts only once a code confirms it, and a wrong code means asking again.
  send_money: &money {effect: financial, when_tainted: ask, when_failed: ask}
  checkout_selected_cart: {<<: *money, repeat: after_other_write}
  refund_order: {<<: *money, repeat: after_other_write}
