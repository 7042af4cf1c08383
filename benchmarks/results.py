"""What a section found, and how it is printed."""

from msgspec import Struct


class Target(Struct):
    what: str
    measured: float
    limit: float
    at_least: bool = False

    @property
    def met(self):
        return self.measured >= self.limit if self.at_least else self.measured <= self.limit

    @property
    def row(self):
        return {
            "What": self.what,
            "Target": f"{'at least' if self.at_least else 'at most'} {shown(self.limit)}",
            "Measured": self.measured,
            "Met": "yes" if self.met else "**no**",
        }


class Result(Struct):
    rows: list[dict[str, str | int | float]]
    targets: list[Target]


def shown(value):
    """Whole counts in full, and other numbers to three figures."""
    if isinstance(value, str):
        return value
    rounded = value if isinstance(value, int) else float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 1000 else f"{rounded:g}"


def table(rows):
    """In Markdown."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [
        columns,
        ["---"] * len(columns),
        *([shown(row.get(name, "")) for name in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def percentile(values, share):
    return sorted(values)[min(int(share * len(values)), len(values) - 1)]


def stalls(delays):
    """How late a timer on the event loop fired, as columns."""
    return {"Loop delay p99, ms": 1000 * percentile(delays, 0.99), "Longest, ms": 1000 * max(delays)}
