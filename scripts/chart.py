"""Draws the README's chart, for `bench.py`."""

from pathlib import Path

PANELS = [
    ("Counting words and storing their ids", "MB a second, on two cores"),
    ("JSON Lines to GPT-2's ids", "MB a second, on two cores"),
    ("JSON Lines to BERT's ids", "MB a second, on two cores"),
    ("Shuffled, padded batches in Python", "million rows a second, on one thread"),
]


def draw(panels: list[dict[str, float]], path: Path) -> None:
    """Draws the chart. Each of `panels` maps a tool's name to its rate."""
    # Imported late, because a child's peak memory includes this process's.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4), layout="constrained")
    for number, (rates, (title, unit)) in enumerate(zip(panels, PANELS, strict=True)):
        axes = figure.add_subplot(2, 2, number + 1)
        names = sorted(rates, key=rates.__getitem__)
        values = [rates[name] for name in names]
        colours = ["#1f6fb2" if name == "shardc" else "#a0a7ae" for name in names]
        labels = [f"{value:.{0 if value >= 20 else 1 if value >= 1 else 2}f}" for value in values]
        axes.bar_label(axes.barh(names, values, height=0.6, color=colours), labels, padding=4)
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
        axes.set_xlabel(unit, loc="left")
        axes.set_xticks([])
        axes.margins(x=0.15)
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "shardc"}):
        figure.savefig(path, metadata={"Date": None})
