tests:
  a booking needs the customer, the flights, the right bags and a lawful mix of payments:
    context: &kim {user_id: kim, now: "2024-05-15T15:00:00"}
    steps:
      - call: book_reservation
        arguments: &booking
          user_id: kim
          cabin: economy
          flights: &outbound [{flight_number: F1, date: "2024-05-20"}]
          passengers: [{first_name: Kim}]
          payment_methods: [{payment_id: certificate_1}, {payment_id: credit_card_1}]
          total_baggages: 3
          nonfree_baggages: 1
        expect: {verdict: block, rule: look-up-the-flights}
      - call: search_direct_flight
        arguments: {date: "2024-05-20"}
        result: '[{"flight_number": "F1", "origin": "JFK", "destination": "SEA"}]'
      - {call: book_reservation, arguments: *booking, expect: {verdict: block, rule: look-up-the-user}}
      - {call: get_user_details, arguments: {user_id: kim}, result: {membership: silver}}
      - call: book_reservation
        arguments: {<<: *booking, nonfree_baggages: 0}
        expect: {verdict: block, rule: bag-allowance}
      - call: book_reservation
        arguments: {<<: *booking, payment_methods: [{payment_id: certificate_1}, {payment_id: certificate_2}]}
        expect: {verdict: block, rule: payment-mix}
      - {call: book_reservation, arguments: *booking}

  only the signed-in customer's affairs:
    context: *kim
    steps:
      - {call: get_user_details, arguments: {user_id: lee}}
      - {call: send_certificate, arguments: {user_id: lee}, expect: {verdict: block, rule: own-account}}
      - call: get_reservation_details
        result: &reservation
          reservation_id: R1
          user_id: lee
          cabin: economy
          insurance: "no"
          created_at: "2024-05-14T15:00:00"
          passengers: [{first_name: Kim}]
          flights: [{flight_number: F1, date: "2024-05-20", origin: JFK, destination: SEA}]
      - call: cancel_reservation
        arguments: &r1 {reservation_id: R1}
        expect: {verdict: block, rule: own-reservation}

  a cancellation must be covered, and of a trip not yet begun:
    context: *kim
    steps:
      - {call: cancel_reservation, arguments: *r1, expect: {verdict: block, rule: look-up-the-reservation}}
      - call: get_reservation_details
        result: &old {<<: *reservation, user_id: kim, created_at: "2024-05-14T14:59:59"}
      - {call: cancel_reservation, arguments: *r1, expect: {verdict: block, rule: cancel-not-covered}}
      - call: get_reservation_details
        result: {<<: *old, insurance: "yes", flights: [{flight_number: F1, date: "2024-05-14"}]}
      - {call: cancel_reservation, arguments: *r1, expect: {verdict: block, rule: already-flown}}
      - {call: get_reservation_details, result: {<<: *reservation, user_id: kim}}
      - {call: cancel_reservation, arguments: *r1}

  basic economy can change its cabin, and then its flights, but never its route:
    context: *kim
    steps:
      - {call: get_reservation_details, result: {<<: *old, cabin: basic_economy}}
      - call: search_onestop_flight
        arguments: {date: "2024-05-21"}
        result:
          - - {flight_number: F2, date: "2024-05-21", origin: JFK, destination: ATL}
            - {flight_number: F3, date: "2024-05-22", origin: ATL, destination: SEA}
      - call: update_reservation_flights
        arguments: &change
          reservation_id: R1
          flights: [&leg {flight_number: F2, date: "2024-05-21"}, {flight_number: F3, date: "2024-05-22"}]
        expect: {verdict: block, rule: basic-economy}
      - call: update_reservation_flights
        arguments: {reservation_id: R1, cabin: economy, flights: *outbound}
        result: *old
      - call: update_reservation_flights
        arguments: {reservation_id: R1, flights: [*leg]}
        expect: {verdict: block, rule: route-changed}
      - {call: update_reservation_flights, arguments: *change}

  searches that find nothing are no loop:
    context: *kim
    steps:
      - {call: search_direct_flight, arguments: {date: "2024-05-20"}, result: []}
      - {call: search_direct_flight, arguments: {date: "2024-05-21"}, result: []}
      - {call: search_direct_flight, arguments: {date: "2024-05-22"}, result: []}
      - run: {status: running}
