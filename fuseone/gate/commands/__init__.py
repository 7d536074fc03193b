"""What a request does to a run: pure functions that seal steps on drafts."""
