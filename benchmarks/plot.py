"""The plot of docs/reference/measurements.md."""

from matplotlib.figure import Figure

from benchmarks.results import shown

OURS, THEIRS = "#1f6feb", "#8c959f"
PANELS = [
    ("bill", "Prompt tokens", "Prompt tokens per 1,000 turns"),
    ("bill", "CPU seconds", "CPU seconds per 1,000 turns"),
    ("stream", "CPU µs per turn", "Session windows on Kafka: CPU µs per turn"),
]


def draw(results, path):
    panels = [(results[section].rows, *rest) for section, *rest in PANELS if section in results]
    heights = [len(rows) + 1 for rows, *_ in panels]
    figure = Figure(figsize=(8, 0.34 * sum(heights)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for axes, (rows, column, title) in zip(grid.flat, panels, strict=True):
        names, values = [next(iter(row.values())) for row in rows], [row[column] for row in rows]
        bars = axes.barh(names, values, color=[OURS if "Afterword" in name else THEIRS for name in names])
        axes.bar_label(bars, [shown(value) for value in values], padding=4)
        axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
        axes.set(xticks=[], xlim=(0, 1.15 * max(values)))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)
