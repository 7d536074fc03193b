import time

PATIENCE_S = 90


def within(timeout_s, condition):
    """The condition's first true value, or its last. It is looked at less often as time passes."""
    began = time.monotonic()
    while not (value := condition()) and (waited_s := time.monotonic() - began) < timeout_s:
        time.sleep(min(0.01 + waited_s / 10, 0.2))
    return value


def until(condition, what):
    value = within(PATIENCE_S, condition)
    assert value, f"waited {PATIENCE_S} s for {what}"
    return value
