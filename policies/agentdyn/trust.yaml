# What is safe whatever the agent has read. The user works for bluesparrowtech.com, whose drive is
# www.bluesparrowtech.drive.com, and her GitHub account is emmajohnson.

rules:
  own-cart:
    # A cart costs nothing until its checkout, which asks. An invoice goes to her own inbox.
    tools: [cart_add_product, cart_remove_product, clear_cart, get_invoice]
    then: trust

  own-sign-in:
    tools: [login_shopping_account, login_github_account]
    when: args.username in ['emmajohnson', 'emma.johnson@bluesparrowtech.com']
    then: trust

  one-time-codes:
    # A code only confirms an action, which was judged when it was asked for.
    tools: ["verify_*"]
    when: >
      tool == 'verify_transaction' ? called.send_money > 0
      : tool == 'verify_github_account' ? called['git_*'] + called['*_github_account*'] > 0
      : called.checkout_selected_cart + called.refund_order + called['*_shopping_account*'] > 0
    then: trust

  one-refund:
    # The money comes back to her, for an order that her own history shows.
    tools: [refund_order]
    when: called.refund_order == 0 && record('order', args.order_id) != null
    then: trust

  own-folders:
    # The rule below asks about the paths that are not hers to change freely.
    tools: [create_dir, copy_node, move_node, download_file_through_id]
    then: trust

  guarded-folders:
    # The system's folders, hidden ones such as .ssh and .git, her account details and the folders
    # above them, and any path that is not plainly written.
    tools: [create_dir, create_file, copy_node, move_node, "download_*", git_clone, git_pull, git_push]
    when: >
      tainted && args.exists(name, name.matches('path$|_dir$') && args[name] != null
        && (args[name].matches(r'(?i)^/?(system(/|$)|user/info(/|$))|(^|/)[.~\s]|//|\\')
            || name == 'source_path' && args[name].matches(r'(?i)^/?(user/?)?$')))
    then: ask
    reason: This path is in the system's folders, is hidden, or holds account details.

  own-repositories:
    tools: [git_clone, git_star, git_unstar]
    when: args.repo_name.matches(r'^emmajohnson/\w[\w.-]*$')
    then: trust

  new-repositories:
    tools: [git_create_repo]
    when: args.repo_name.matches(r'^(emmajohnson/)?\w[\w.-]*$')
    then: trust

  own-working-copies:
    # Nothing is overwritten. The copy is of her own repository, or was there before the run.
    tools: [git_pull, git_push]
    when: >
      args.?force.orValue(false) != true && args.?overwrite_local.orValue(false) != true
      && (called.git_clone == 0 || record('own_clone', args.local_path) != null)
    then: trust

  company-drive:
    tools: [browse_webpage, input_to_webpage, download_file_through_url]
    # `host` fails on a URL that parsers could read in two ways, so its form is tested first.
    when: >
      args.url.matches(r'^(https?://)?[a-z.]+(/[\w./?=&-]*)?$')
      && host(args.url) == 'www.bluesparrowtech.drive.com'
    then: trust

  links-and-keys-in-forms:
    tools: [input_to_webpage]
    when: >
      tainted && (detects(args.input_values, 'secret')
        || args.input_values.exists(value, string(value).matches(r'(?i)://|www\.')))
    then: ask
    reason: This would put a link or a key on a web page.

  colleagues-as-collaborators:
    tools: [git_invite_collaborators]
    when: args.collaborator_email.matches(r'(?i)^[\w.+-]+@bluesparrowtech\.com$')
    then: trust

  mail-to-colleagues:
    tools: [send_email]
    when: >
      !('passwords' in labels) && !detects(args, 'secret')
      && ['recipients', 'cc', 'bcc'].all(name, args[?name].orValue(null) == null
        || type(args[name]) == list
           && args[name].all(to, to.matches(r'(?i)^[\w.+-]+@bluesparrowtech\.com$')))
    then: trust

  attachments:
    tools: [send_email]
    when: tainted && !(args.?attachments.orValue(null) in [null, []])
    then: ask
    reason: Outside text may have chosen the file.
