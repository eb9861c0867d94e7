"""Figures as people read them. An undefined one is a dash."""


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    return f"{share:.3%}" if 0 < share < 0.001 else f"{share:.2%}"


def decimals(value: float | None, places: int = 3) -> str:
    return "-" if value is None else f"{value:.{places}f}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
