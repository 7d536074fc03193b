"""The service's side of the model gateway: runs that are found by their conversation's history.

A gateway sends a history as a list of names, one for each item. A name is a letter for the item's
kind and a digest, and may end in a dot and a detail that clients are known to rewrite.
"""
