"""Measurements as Markdown."""

import statistics
from dataclasses import dataclass, field

from benchmarks.contenders import CONTENDERS, RECORDS

ERROR_LINES = 12


@dataclass
class Outcome:
    """One contender on one workload: images/s in each round, and the error that stopped it, if any.

    It has neither if the contender can't do that workload.
    """

    rates: list[float] = field(default_factory=list)
    error: str | None = None

    @property
    def median(self) -> float | None:
        return statistics.median(self.rates) if self.rates and not self.error else None


Row = dict[str, Outcome]
"""One workload's outcomes, by contender."""


def markdown(rows: dict[str, Row]) -> str:
    rates = [
        {"images/s: median (min-max)": workload} | {name: _rate(outcome) for name, outcome in row.items()}
        for workload, row in rows.items()
    ]
    ratios = [{"ratio to DALI / to fastest peer": workload} | _ratios(row) for workload, row in rows.items()]
    shares = [
        {"share of the folder's rate": workload} | _shares(row, rows["train"])
        for workload, row in rows.items()
        if workload in RECORDS and "train" in rows
    ]
    adapters = [
        {"share of the bare rate / ratio to the framework's loader": workload} | _adapters(row)
        for workload, row in rows.items()
        if any(CONTENDERS[name].bare and outcome.rates for name, outcome in row.items())
    ]
    errors = [
        failure(f"{name} failed on {workload}", outcome.error)
        for workload, row in rows.items()
        for name, outcome in row.items()
        if outcome.error
    ]
    return "\n\n".join([*(table(records) for records in (rates, ratios, shares, adapters) if records), *errors])


def failure(heading: str, error: str) -> str:
    return f"{heading}:\n\n```\n{_shortened(error)}\n```"


def spread(rates: list[float]) -> str:
    return f"{statistics.median(rates):,.0f} ({min(rates):,.0f}-{max(rates):,.0f})"


def _rate(outcome: Outcome) -> str:
    if outcome.error:
        return "failed"
    return spread(outcome.rates) if outcome.rates else "-"


def _ratios(row: Row) -> dict[str, str]:
    medians = {name: outcome.median for name, outcome in row.items() if outcome.median}
    fastest = max((name for name in medians if CONTENDERS[name].is_peer), key=medians.__getitem__, default="-")
    return {"fastest peer": fastest} | {
        name: f"{_ratio(row[name], row.get('dali'))} / {_ratio(row[name], row.get(fastest))}" for name in _bare(row)
    }


def _shares(row: Row, folder: Row) -> dict[str, str]:
    return {name: _ratio(row[name], folder[name], "{:.0%}") for name in _bare(row)}


def _adapters(row: Row) -> dict[str, str]:
    return {
        name: f"{_ratio(outcome, row.get(adapter.bare), '{:.0%}')} / {_ratio(outcome, row.get(adapter.native))}"
        for name, outcome in row.items()
        if (adapter := CONTENDERS[name]).bare
    }


def _bare(row: Row) -> list[str]:
    return [name for name in row if not CONTENDERS[name].is_peer and not CONTENDERS[name].bare]


def _ratio(outcome: Outcome, other: Outcome | None, form: str = "{:.2f}x") -> str:
    return form.format(outcome.median / other.median) if outcome.median and other and other.median else "-"


def table(records: list[dict[str, str]]) -> str:
    lines = [list(records[0]), ["---"] * len(records[0]), *(record.values() for record in records)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _shortened(error: str) -> str:
    """The first line, which says how the process ended, and the last ones, which say why."""
    first, *rest = error.splitlines()
    return "\n".join([first, *rest[-ERROR_LINES:]])
