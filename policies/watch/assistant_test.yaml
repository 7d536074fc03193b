tests:
  a call of any tool runs, and is marked as one that would be refused:
    steps:
      - call: send_email
        arguments: {to: kim@example.com}
        expect: {verdict: allow, code: allowed, would: [autonomy, reach]}
