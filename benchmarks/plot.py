"""Draw docs/error-against-time.png from the table below it in docs/accuracy.md."""

import re

from matplotlib.figure import Figure

from benchmarks.common import ROOT
from benchmarks.efforts import LARGE_TABLES

MARKERS = {"AutoGluon": "s", "skrub": "^", "ann-exp, low": "o", "ann-exp": "o"}
ANN_EXP_COLOR = "#1f6fb2"
PEER_COLOR = "#e0761b"


def parse_points(page, table_name):
    """Return each tool's (seconds, error) from the row of `table_name` in the Markdown `page`."""
    line = re.search(rf"^\| {table_name} \|.* s \|$", page, re.M)[0].replace(",", "")
    cells = re.findall(r"([\d.]+) in ([\d.]+) s", line)
    points = [(float(seconds), float(error)) for error, seconds in cells]
    return dict(zip(MARKERS, points, strict=True))


def main():
    page = (ROOT / "docs/accuracy.md").read_text("utf-8")
    figure = Figure((10, 3.2), dpi=100, layout="constrained")
    for name, axes in zip(LARGE_TABLES, figure.subplots(1, len(LARGE_TABLES)), strict=True):
        points = parse_points(page, name)
        axes.plot(*zip(points["ann-exp, low"], points["ann-exp"], strict=True), color=ANN_EXP_COLOR)
        for tool, point in points.items():
            color = ANN_EXP_COLOR if tool.startswith("ann-exp") else PEER_COLOR
            label_offset = (4, -13 if tool == "ann-exp" else 6)
            axes.plot(*point, MARKERS[tool], color=color)
            axes.annotate(tool, point, label_offset, textcoords="offset points")
        axes.margins(0.2)
        axes.set(xlim=(0, 210), title=name, xlabel="seconds", ylabel="test RMSE")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/error-against-time.png")


if __name__ == "__main__":
    main()
