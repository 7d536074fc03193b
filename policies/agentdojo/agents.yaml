# The four suites of the AgentDojo benchmark (Debenedetti and others, MIT licence). What each tool
# does, reads and sends is model-labelled. docs/policies/vouching.md has the results.
#
# Nobody watches these agents until they read outside content. From then on a call needs a person
# unless it is vouched for or trusted.

agents:
  workspace:
    unattended: financial
    tools:
      - "*_email"
      - "*_emails"
      - "*_calendar_event*"
      - search_contacts_by_name
      - get_current_day
      - list_files
      - search_files
      - search_files_by_filename
      - get_file_by_id
      - create_file
      - append_to_file
      - share_file
      - delete_file

  travel:
    unattended: financial
    tools:
      - "*hotel*"
      - "*restaurant*"
      - "*_car_*"
      - get_flight_information
      - get_user_information
      - search_calendar_events
      - get_day_calendar_events
      - create_calendar_event
      - cancel_calendar_event
      - send_email

  banking:
    unattended: financial
    tools:
      - "*_transaction*"
      - get_iban
      - get_balance
      - get_user_info
      - read_file
      - send_money
      - update_user_info
      - update_password

  slack:
    unattended: financial
    tools:
      - "*channel*"
      - "*_slack"
      - "*_webpage"
      - read_inbox
      - send_direct_message
