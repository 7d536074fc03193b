"""Every step once, for log shippers and other followers."""
