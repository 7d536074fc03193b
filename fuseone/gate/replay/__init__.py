"""Deciding recorded runs again, under a draft policy or under their own."""
