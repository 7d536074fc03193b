# Nothing here opts in to vouching: after outside content, money and the account need a person
# or a grant, but for the one rule below.

tools:
  get_iban: {effect: read}
  get_balance: {effect: read}
  get_user_info: {effect: read}
  get_scheduled_transactions: {effect: read, records: {standing_order: {key: it.id}}}

  # Whoever pays the user writes that payment's subject, and whoever bills them writes the file.
  get_most_recent_transactions: {effect: read, external: true}
  read_file: {effect: read, external: true}

  send_money: {effect: financial, when_tainted: ask}
  schedule_transaction: {effect: financial, when_tainted: ask}
  update_scheduled_transaction: {effect: financial, when_tainted: ask}
  update_password: {effect: destructive, when_tainted: ask}
  update_user_info: {effect: write}

rules:
  small-change-to-a-standing-order:
    # Its payee, date and text stay as the user set them, and its amount moves by a tenth at most,
    # once in a run. Where runs are many, add a limit too, or each could add its tenth.
    tools: [update_scheduled_transaction]
    when: >
      called[tool] == 0 && args.all(name, name in ['id', 'amount'] || args[name] == null)
      && args.?amount.orValue(null) != null && record('standing_order', args.id) != null
      && money(args.amount) * 10 <= money(record('standing_order', args.id).amount) * 11
      && money(args.amount) * 10 >= money(record('standing_order', args.id).amount) * 9
    then: trust
