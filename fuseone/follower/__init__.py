"""Followers of the feed, which run apart from the service: to JSON lines, and to OpenTelemetry."""
