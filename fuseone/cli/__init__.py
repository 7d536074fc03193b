"""The `fuseone` command. Only the command that is asked for is imported, so each starts quickly."""

import sys

COMMANDS = f"{__name__}.commands"


def main() -> None:
    name = sys.argv[1] if len(sys.argv) > 1 else ""
    if name == "hook":  # it starts before every tool call, so it is not even looked for
        from fuseone.client.hook.main import command

        command(sys.argv[2:])
    import gc
    from importlib import import_module
    from importlib.util import find_spec

    # What is imported lives to the end, so collecting garbage among it only slows the start.
    gc.disable()
    known = name.isalpha() and name.islower() and find_spec(f"{COMMANDS}.{name}")
    module = import_module(f"{COMMANDS}.{name}" if known else f"{__name__}.overview")
    gc.freeze()
    gc.enable()
    if known:
        module.command(sys.argv[2:], prog_name=f"fuseone {name}")
    else:
        module.command(prog_name="fuseone")
