"""Measurements as Markdown."""

import statistics
from dataclasses import dataclass, field

from benchmarks.contenders import CONTENDERS

ERROR_LINES = 12


@dataclass
class Outcome:
    """One contender on one workload: images/s in each round, and the error that stopped it, if any."""

    rates: list[float] = field(default_factory=list)
    error: str | None = None


Row = dict[str, Outcome]
"""One workload's outcomes, by contender."""


def markdown(rows: dict[str, Row]) -> str:
    rates = [
        {"images/s: median (min-max)": workload} | {name: _rate(outcome) for name, outcome in row.items()}
        for workload, row in rows.items()
    ]
    ratios = [{"ratio to DALI / to fastest peer": workload} | _ratios(row) for workload, row in rows.items()]
    errors = [
        f"{name} failed on {workload}:\n\n```\n{_shortened(outcome.error)}\n```"
        for workload, row in rows.items()
        for name, outcome in row.items()
        if outcome.error
    ]
    return "\n\n".join([_table(rates), _table(ratios), *errors])


def _rate(outcome: Outcome) -> str:
    if outcome.error:
        return "failed"
    return f"{statistics.median(outcome.rates):,.0f} ({min(outcome.rates):,.0f}-{max(outcome.rates):,.0f})"


def _ratios(row: Row) -> dict[str, str]:
    medians = {name: statistics.median(outcome.rates) for name, outcome in row.items() if not outcome.error}
    fastest = max((name for name in medians if CONTENDERS[name].is_peer), key=medians.__getitem__, default="-")

    def ratio(name: str, peer: str) -> str:
        return f"{medians[name] / medians[peer]:.2f}x" if name in medians and peer in medians else "-"

    ours = [name for name in row if not CONTENDERS[name].is_peer]
    return {"fastest peer": fastest} | {name: f"{ratio(name, 'dali')} / {ratio(name, fastest)}" for name in ours}


def _table(records: list[dict[str, str]]) -> str:
    lines = [list(records[0]), ["---"] * len(records[0]), *(record.values() for record in records)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _shortened(error: str) -> str:
    """The first line, which says how the process ended, and the last ones, which say why."""
    first, *rest = error.splitlines()
    return "\n".join([first, *rest[-ERROR_LINES:]])
