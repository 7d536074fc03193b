"""Gate Claude Code: install its hook, check it, or answer one of its events."""

from fuseone.client.hook.main import command

__all__ = ["command"]
