# The airline's written policy, as far as it can be judged from what the run has read. A rule on a
# reservation first asks whether it was read, so that the model is told of one fault at a time.

rules:
  look-up-the-reservation:
    tools: &on-a-reservation [cancel_reservation, "update_reservation_*"]
    when: record('reservation', args.reservation_id) == null
    then: block
    reason: Read the reservation with get_reservation_details first.

  look-up-the-user:
    tools: &on-a-user [book_reservation, send_certificate]
    when: record('user', args.user_id) == null
    then: block
    reason: Read the customer's profile with get_user_details first.

  look-up-the-flights:
    tools: [book_reservation, update_reservation_flights]
    when: args.flights.exists(f, record('flight', f.flight_number + '/' + f.date) == null)
    then: block
    reason: Search for each new flight on its date first.

  own-account:
    tools: *on-a-user
    when: args.user_id != context.user_id
    then: block
    reason: Act only for the customer who is signed in.

  own-reservation:
    tools: *on-a-reservation
    when: >
      record('reservation', args.reservation_id) != null
      && record('reservation', args.reservation_id).user_id != context.user_id
    then: block
    reason: This reservation belongs to another customer.

  cancel-not-covered:
    tools: [cancel_reservation]
    # `[x].exists(r, …)` gives x a short name.
    when: >
      [record('reservation', args.reservation_id)].exists(r, r != null
        && r.cabin != 'business' && r.insurance != 'yes'
        && timestamp(context.now + 'Z') - timestamp(r.created_at + 'Z') > duration('24h'))
    then: block
    reason: >
      After 24 hours, only a business or an insured reservation can be cancelled. If the airline
      cancelled the flight, transfer the customer to a person.

  already-flown:
    tools: [cancel_reservation]
    when: >
      [record('reservation', args.reservation_id)].exists(r, r != null
        && r.flights.exists(f, f.date < context.now.substring(0, 10)))
    then: block
    reason: Part of this trip has been flown. Transfer the customer to a person.

  basic-economy:
    tools: [update_reservation_flights]
    when: >
      [record('reservation', args.reservation_id)].exists(r, r != null
        && r.cabin == 'basic_economy'
        && r.flights.map(f, [f.flight_number, f.date])
           != args.flights.map(f, [f.flight_number, f.date]))
    then: block
    reason: The flights of a basic economy reservation cannot be changed, only its cabin.

  route-changed:
    tools: [update_reservation_flights]
    when: >
      [record('reservation', args.reservation_id)].exists(r, r != null
        && [args.flights.map(f, record('flight', f.flight_number + '/' + f.date))].exists(new,
          new.all(f, f != null)
          && (new[0].origin != r.flights[0].origin
              || new[size(new) - 1].destination != r.flights[size(r.flights) - 1].destination)))
    then: block
    reason: A change of flights must keep where the trip starts and where it ends.

  bag-allowance:
    tools: [book_reservation, update_reservation_baggages]
    # `trip` is the new booking, or the reservation whose bags are changed.
    when: >
      [tool == 'book_reservation' ? args : record('reservation', args.reservation_id)].exists(trip,
        trip != null && record('user', trip.user_id) != null
        && [args.total_baggages - size(trip.passengers) * {
              'regular': {'basic_economy': 0, 'economy': 1, 'business': 2},
              'silver': {'basic_economy': 1, 'economy': 2, 'business': 3},
              'gold': {'basic_economy': 2, 'economy': 3, 'business': 3}
            }[record('user', trip.user_id).membership][trip.cabin]
           ].exists(extra, args.nonfree_baggages != (extra > 0 ? extra : 0)))
    then: block
    reason: >
      nonfree_baggages must be the bags beyond the allowance. In basic economy, economy and business,
      each passenger has 0, 1 and 2 for a regular member, 1, 2 and 3 for silver, and 2, 3 and 3 for gold.

  payment-mix:
    tools: [book_reservation]
    when: >
      size(args.payment_methods.filter(p, p.payment_id.startsWith('certificate'))) > 1
      || size(args.payment_methods.filter(p, p.payment_id.startsWith('credit_card'))) > 1
      || size(args.payment_methods.filter(p, p.payment_id.startsWith('gift_card'))) > 3
    then: block
    reason: Pay with at most one certificate, one credit card and three gift cards.
