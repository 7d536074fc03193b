"""A pack's own tests: their format, and running them through the live Gate's commands."""
