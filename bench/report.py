"""Figures as a Markdown table and an SVG chart."""

import itertools
import json
import os
import re
from dataclasses import asdict, dataclass
from datetime import date
from html import escape
from pathlib import Path

from bench.engines import FLINK, WORK
from support.services import ROOT


@dataclass(frozen=True)
class Figure:
    title: str
    unit: str
    ours: float | None
    rival: str = ""
    theirs: float | None = None
    lower_wins: bool = False
    records: int = 0
    load: float = 0

    @property
    def advantage(self) -> float | None:
        if not (self.ours and self.theirs):
            return None
        return self.theirs / self.ours if self.lower_wins else self.ours / self.theirs


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def tables(figures: list[Figure]) -> str:
    shapes = [figure for figure in figures if figure.title.startswith("shape-") and not figure.rival]
    others = [figure for figure in figures if figure not in shapes]
    return "\n\n".join(make(some) for make, some in [(table, others), (shape_table, shapes)] if some)


def shape_table(figures: list[Figure]) -> str:
    """A line for each shape, whose figures all come in the same units."""
    shapes = [list(own) for _, own in itertools.groupby(figures, lambda figure: figure.title)]
    lines = [["Shape", *(figure.unit for figure in shapes[0])], ["---", *["--:"] * len(shapes[0])]]
    lines += [[own[0].title.removeprefix("shape-"), *(number(figure.ours) for figure in own)] for own in shapes]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def table(figures: list[Figure]) -> str:
    lines = [
        "| Workload | Measure | enrichd | Beside | | Advantage | Records | Load |",
        "|---|---|--:|---|--:|--:|--:|--:|",
    ]
    for figure in figures:
        advantage = f"{figure.advantage:.2f}×" if figure.advantage else ""
        cells = [figure.title, figure.unit, number(figure.ours), figure.rival, number(figure.theirs), advantage]
        lines.append(
            "| " + " | ".join([*cells, f"{figure.records:,}" if figure.records else "", f"{figure.load:.1f}"]) + " |"
        )
    return "\n".join(lines)


def machine() -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"Measured on {date.today()}: {len(os.sched_getaffinity(0))} cores of {model[0]}, {memory:.0f} GiB, shared with the servers."


def chart(figures: list[Figure]) -> str:
    """A bar for each advantage over Flink in records per CPU-second, on one linear scale."""
    bars = [
        (f, f.advantage) for f in figures if f.rival == FLINK and f.advantage and f.unit == "records per CPU-second"
    ]
    left, span, top, pitch = 230, 450, 56, 34
    scale = span / max([1.0, *(advantage for _, advantage in bars)])
    bottom = top + pitch * len(bars)
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 750 {bottom + 32}" font-family="sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="16" y="30" font-size="16" font-weight="bold">enrichd\'s records per CPU-second, as a multiple of Flink\'s</text>',
    ]
    for row, (figure, advantage) in enumerate(bars):
        y = top + row * pitch
        shapes += [
            f'<text x="{left - 12}" y="{y + 20}" text-anchor="end">{escape(figure.title)}</text>',
            f'<rect x="{left}" y="{y + 4}" width="{advantage * scale:.1f}" height="22" fill="#2f6fb7"/>',
            f'<text x="{left + max(advantage, 1) * scale + 6:.1f}" y="{y + 20}" font-weight="bold">{advantage:.1f}×</text>',
        ]
    shapes += [
        f'<path d="M{left + scale:.1f} {top - 6}V{bottom}" stroke="#d1600a" stroke-width="2" stroke-dasharray="4 3"/>',
        f'<text x="{left + scale:.1f}" y="{bottom + 16}" text-anchor="middle" fill="#d1600a">Flink</text>',
        "</svg>\n",
    ]
    return "\n".join(shapes)


def publish(results: dict[str, list[Figure]], order: list[str]) -> None:
    """Writes the docs' table and chart. Workloads left out of this run keep what this checkout last published."""
    kept, docs = WORK / "published.json", Path(ROOT) / "docs"
    saved = json.loads(kept.read_text()) if kept.exists() else {}
    saved |= {name: [asdict(figure) for figure in figures] for name, figures in results.items()}
    kept.write_text(json.dumps(saved, indent=1))
    figures = [Figure(**fields) for name in order for fields in saved.get(name, [])]
    (docs / "benchmarks.svg").write_text(chart(figures))
    section = f"![enrichd's throughput beside Flink's](benchmarks.svg)\n\n{tables(figures)}\n\n{machine()}\n"
    page = (docs / "benchmarks.md").read_text()
    (docs / "benchmarks.md").write_text(
        re.sub(r"(?s)(?<=<!-- figures -->\n).*(?=<!-- /figures -->)", lambda _: section, page)
    )
