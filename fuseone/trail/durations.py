"""Spans of time, as people read them."""

_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


def exactly(seconds: int) -> str:
    """In the largest unit that loses nothing."""
    unit, scale = next(each for each in _UNITS if seconds % each[1] == 0)
    return f"{seconds // scale:,} {unit}"


def roughly(seconds: float) -> str:
    """Rounded, in the largest unit that fits."""
    unit, scale = next((each for each in _UNITS if seconds >= each[1]), _UNITS[-1])
    return f"{round(seconds / scale):,} {unit}"
