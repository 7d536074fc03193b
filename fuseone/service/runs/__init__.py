"""Runs as their callers drive and steer them."""
