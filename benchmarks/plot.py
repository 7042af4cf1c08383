"""The plot of docs/reference/measurements.md."""

from matplotlib.figure import Figure

from benchmarks.results import shown

OURS, THEIRS = "#1f6feb", "#8c959f"


def bars(results):
    """Each panel's title, and its values by system."""
    panels = {}
    for row in results["bill"].rows if "bill" in results else ():
        title = f"{row['Chats']}: dollars per million turns"
        panels.setdefault(title, {})[row["Per 1,000 turns"]] = 1000 * row["Dollars"]
    if "stream" in results:
        by_system = {row["System"]: row["CPU µs per turn"] for row in results["stream"].rows}
        panels["Session windows on Kafka: CPU µs per turn"] = by_system
    return panels


def draw(results, path):
    panels = bars(results)
    heights = [len(each) + 1 for each in panels.values()]
    figure = Figure(figsize=(8, 0.34 * sum(heights)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for axes, (title, by_system) in zip(grid.flat, panels.items(), strict=True):
        names, values = list(by_system), list(by_system.values())
        drawn = axes.barh(names, values, color=[OURS if "Afterword" in name else THEIRS for name in names])
        axes.bar_label(drawn, [shown(value) for value in values], padding=4)
        axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
        axes.set(xticks=[], xlim=(0, 1.15 * max(values)))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)
