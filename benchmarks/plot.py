"""Draws the ratios that the other benchmarks have recorded."""

import argparse
import json
from pathlib import Path

import numpy as np
from _common import save_svg
from matplotlib.figure import Figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    panels = [json.loads(path.read_text()) for path in sorted(args.results.glob("*.json"))[::-1]]
    heights = [len(panel["ratios"]) for panel in panels]
    figure = Figure(figsize=(7, 0.25 * sum(heights) + 0.8 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for axes, panel in zip(grid[:, 0], panels, strict=True):
        labels, (ratios, least, most) = (
            list(panel["ratios"]),
            np.array([*panel["ratios"].values()]).T,
        )
        colours = ["#3b75af" if ratio >= 1 else "#d9822b" for ratio in ratios]
        bars = axes.barh(labels, ratios, xerr=(ratios - least, most - ratios), color=colours)
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.axvline(1, color="black", linestyle="--", linewidth=1)
        axes.set_title(panel["title"], loc="left", fontsize=10)
        axes.invert_yaxis()
        axes.margins(x=0.1)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(
        "times as fast: the median of the rounds, with the least and the most", fontsize=10
    )
    save_svg(figure, args.picture)


if __name__ == "__main__":
    main()
