"""Shows a dataset in a notebook: its splits, its first rows and a histogram of row lengths."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from shardc import Dataset, Split

_ROWS = 5
_COLUMNS = 8
_ITEMS = 40
_CHARACTERS = 240
_BINS = 30
# The histogram reads at most this many lengths, so that a huge dataset shows at once.
_SAMPLE = 10_000
# Inline styles with no fixed text colour, which suit both light and dark themes.
_CELL = "padding:2px 10px;vertical-align:top;text-align:{}"
_HEADING = '<div style="margin:12px 0 4px;font-weight:bold">{}</div>'


def dataset_html(data: Dataset, tables: dict[str, str]) -> str:
    """Return the HTML for `data`. `tables` has the table of terms of each coded column."""
    facts = [data.kind]
    if "vocab" in data.table_names:
        facts.append(f"{len(data.vocab):,} terms")
    if "label" in data.table_names:
        facts.append(f"{len(data.labels):,} classes")
    parts = [f"<div><b>{escape(str(data.path))}</b>: {escape(', '.join(facts))}</div>"]
    parts += [_HEADING.format("Splits"), _splits(data)]
    split = next((split for split in data.values() if len(split) and split.columns), None)
    if split is not None:
        parts.append(_HEADING.format(f"First rows of {escape(split.name)}"))
        parts.append(_first_rows(data, split, tables))
        if data.kind == "speech":
            parts.append(_histogram(split, "frames"))
        elif "ids" in split.columns and np.ndim(split[0]["ids"]) or data.kind == "lattice":
            parts.append(_histogram(split, "bytes" if data.kind == "lattice" else "tokens"))
    # The classes stop MathJax from reading text between dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(header: list[str], rows: Iterable[list[str]], sides: list[str]) -> str:
    def line(tag: str, cells: list[str]) -> str:
        pairs = zip(cells, sides, strict=True)
        html = (f'<{tag} style="{_CELL.format(s)}">{escape(text)}</{tag}>' for text, s in pairs)
        return f"<tr>{''.join(html)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return (
        f'<table style="margin:0;table-layout:auto"><thead>{line("th", header)}</thead>'
        f"<tbody>{body}</tbody></table>"
    )


def _splits(data: Dataset) -> str:
    width = 3 if any(split.tokens for split in data.values()) else 2
    rows = ([name, f"{len(s):,}", f"{s.tokens:,}"][:width] for name, s in data.items())
    return _table(["split", "rows", "tokens"][:width], rows, ["left", "right", "right"][:width])


def _first_rows(data: Dataset, split: Split, tables: dict[str, str]) -> str:
    names = split.columns[:_COLUMNS]
    rows = [
        [str(number), *(_cell(data, split[number][name], tables.get(name)) for name in names)]
        for number in range(min(len(split), _ROWS))
    ]
    html = _table(["row", *names], rows, ["right", *["left"] * len(names)])
    hidden = len(split.columns) - len(names)
    return html + (f"<div>and {hidden:,} more columns</div>" if hidden else "")


def _cell(data: Dataset, value: Any, table: str | None) -> str:
    is_cut = False
    if isinstance(value, str):
        text = value
    elif isinstance(value, bytes | memoryview):
        text = f"{len(value):,} bytes"
    else:
        items = np.ravel(value)
        items, is_cut = items[:_ITEMS], len(items) > _ITEMS
        if table == "vocab":
            text = data.decode(items)
        elif table is not None:
            terms = data.table(table)
            text = " ".join((terms.term(item) or "_") if item >= 0 else "_" for item in items)
        else:
            text = " ".join(map(str, items))
    return text[:_CHARACTERS] + (" …" if is_cut or len(text) > _CHARACTERS else "")


def _histogram(split: Split, unit: str) -> str:
    is_sample = len(split) > _SAMPLE
    rows = np.linspace(0, len(split) - 1, min(len(split), _SAMPLE), dtype=np.int64)
    lengths = (split.select(rows) if is_sample else split).lengths
    # The last bar takes in the longest 1% of many rows, which would squeeze all other bars.
    low, longest = int(lengths.min()), int(lengths.max())
    high = int(np.percentile(lengths, 99, method="higher"))
    step = (high - low) // _BINS + 1
    last = (high - low) // step
    counts = np.bincount(np.minimum((lengths - low) // step, last))
    bars = []
    for number, count in enumerate(counts):
        start = low + number * step
        end = longest if number == last else start + step - 1
        span = f"{start:,}" if start == end else f"{start:,} to {end:,}"
        height = max(1, round(100 * count / counts.max())) if count else 0
        bars.append(
            f'<div title="{span} {unit}: {count:,} of {len(lengths):,} rows" '
            f'style="flex:1;margin-right:1px;height:{height}px;background:#4c8bd0"></div>'
        )
    sampled = f", in a sample of {_SAMPLE:,} rows" if is_sample else ""
    end_label = f"{high:,}+" if high < longest else f"{longest:,}"
    return (
        _HEADING.format(f"Row lengths in {escape(split.name)}{sampled}")
        + '<div style="max-width:480px"><div style="display:flex;align-items:flex-end;height:100px;'
        + f'border-bottom:1px solid gray">{"".join(bars)}</div>'
        + f'<div style="display:flex;justify-content:space-between"><span>{low:,}</span>'
        + f"<span>{unit} per row: median {np.median(lengths):,.0f}, longest {longest:,}</span>"
        + f"<span>{end_label}</span></div></div>"
    )
