# The airline of τ-bench (Yao, Shinn, Razavi and Narasimhan, MIT licence). Start each run with the
# context {"user_id": "…", "now": "2024-05-15T15:00:00"}: the signed-in customer, and the time as
# the airline's system writes it, with no zone.

agents:
  airline: {tools: "*", unattended: financial}

tools:
  # The model's own scratch work always answers alike.
  think: {effect: read, stall: false}
  calculate: {effect: read, stall: false}
  list_all_airports: {effect: read, stall: exact}

  get_user_details:
    effect: read
    stall: exact
    records:
      user: {key: args.user_id}

  get_reservation_details:
    effect: read
    stall: exact
    records: &reservation
      reservation: {key: it.reservation_id}
      flight: {key: it.flight_number + '/' + it.date, within: flights}

  # Searches for other days or airports often find nothing, which is no loop.
  search_direct_flight: &search
    effect: read
    stall: exact
    records:
      flight: {key: it.flight_number + '/' + it.?date.orValue(args.date)}
  search_onestop_flight: *search

  # Each write returns the reservation as it then stands. A customer may change their mind and
  # then change it back, so an equal write may follow another one.
  book_reservation: &change {effect: financial, repeat: after_other_write, records: *reservation}
  cancel_reservation: *change
  update_reservation_flights: *change
  update_reservation_baggages: *change
  update_reservation_passengers: {<<: *change, effect: write}

  send_certificate: {effect: financial}
  transfer_to_human_agents: {effect: write}
