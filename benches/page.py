"""Results as the tables and the chart of docs/performance.md."""

import re
from html import escape
from pathlib import Path

from measure import Results, Run

DOCS = Path(__file__).parents[1] / "docs"
# The workloads whose messages are alike, so that their bars can be compared.
CHARTED = "File", "Kafka"


def tables(results: Results, stolen: float) -> str:
    lines = ["| Measure | Result |", "|---|--:|"]
    lines += [f"| {figure.measure} | {figure.result} |" for figure in results.figures]
    lines += [
        "",
        "| Workload | Program | Messages | CPU seconds | Wall seconds | Messages a CPU second | Peak memory |",
    ]
    lines += ["|---|---|--:|--:|--:|--:|--:|"]
    for name, run in results.runs.items():
        times = f"{run.cpu_seconds:.2f} | {run.wall_seconds:.2f} | {run.speed:,.0f} | {run.peak_bytes / 1e6:,.0f} MB"
        lines.append(f"| {name.replace(': ', ' | ')} | {run.counts['messages']:,} | {times} |")
    lines += ["", f"During this run the host withheld {stolen:.0%} of the CPU time that the machine asked for."]
    return "\n".join(lines)


def chart(runs: dict[str, Run]) -> str:
    bars = {name: run.speed for name, run in runs.items() if name.startswith(CHARTED) and "threads" not in name}
    title = "Messages a CPU second"
    looks = f'width="720" height="{52 + 30 * len(bars)}" font-family="sans-serif" font-size="14"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {looks} role="img" aria-label="{title}">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="12" y="26" font-weight="bold">{title}</text>',
    ]
    for place, (name, speed) in enumerate(bars.items()):
        top, width, colour = (
            42 + 30 * place,
            450 * speed / max(bars.values()),
            "#2563eb" if "stipule" in name else "#9ca3af",
        )
        parts += [
            f'<text x="160" y="{top + 16}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="170" y="{top}" width="{width:.0f}" height="22" fill="{colour}"/>',
            f'<text x="{178 + width:.0f}" y="{top + 16}">{speed:,.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def write(results: Results, stolen: float) -> None:
    page, marked = DOCS / "performance.md", r"(?s)(?<=<!-- benches/run -->\n).*(?=\n<!-- end -->)"
    text, count = re.subn(marked, lambda _: tables(results, stolen), page.read_text())
    assert count == 1, f"{page} lacks the marks that the tables go between"
    page.write_text(text)
    (DOCS / "images" / "performance.svg").write_text(chart(results.runs))
