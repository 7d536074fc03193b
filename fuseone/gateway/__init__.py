"""The model gateway: a process between an agent and its model's provider.

Like the client, it speaks HTTP to a Gate and imports none of the server's code. It keeps no state
between requests, so it can be restarted or replicated at any time.
"""
