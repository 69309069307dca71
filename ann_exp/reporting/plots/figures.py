"""Create matplotlib figures and render them as PNG or SVG, without pyplot or its global state."""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import ScalarFormatter
from PIL import Image

from ann_exp.reporting.number_formats import abbreviate_number
from ann_exp.reporting.plots.labels import estimate_label_width

BLUE = "#1f6fb2"
ORANGE = "#e0761b"
GREY = "#8a8f98"
DPI = 100
MIN_ABBREVIATED_AXIS_LIMIT = 5e6
LEGEND_HANDLE_INCHES = 0.35
LEGEND_LINE_INCHES = 0.2
LEGEND_PADDING_INCHES = 0.15

RC_PARAMS = {
    "text.parse_math": False,  # Dollar signs in the user's labels are not mathtext.
    "svg.fonttype": "none",
    "svg.hashsalt": "ann-exp",
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titley": 1.01,  # A fixed position avoids the slow automatic placement.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-7, 7),  # Between these powers of ten, ticks are written in full.
    "legend.frameon": False,
    "legend.fontsize": 9,
}
# For Chinese, Japanese and Korean, which matplotlib's own font lacks: on Linux, macOS and Windows.
FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "WenQuanYi Micro Hei",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
)
INVALID_XML_CHARACTERS = re.compile(rb"[\x00-\x08\x0b-\x1f]")


class Margins(NamedTuple):
    """The space around the axes, in inches."""

    left: float = 0.95
    bottom: float = 0.6
    right: float = 0.3
    top: float = 0.45


DEFAULT_MARGINS = Margins()


def create_axes(
    title: str,
    *,
    x_label: str = "",
    y_label: str = "",
    size: tuple[float, float] = (5.0, 3.4),
    margins: Margins = DEFAULT_MARGINS,
) -> tuple[Figure, Axes]:
    """Create a figure whose axes have the width and height `size`, in inches.

    Callers compute `margins` from their labels, because matplotlib's layout engines double the
    drawing time.
    """
    axes_width, axes_height = size
    width = margins.left + axes_width + margins.right
    height = margins.bottom + axes_height + margins.top
    figure = Figure((width, height), dpi=DPI)
    axes = figure.add_axes(
        (margins.left / width, margins.bottom / height, axes_width / width, axes_height / height)
    )
    axes.set(title=title, xlabel=x_label, ylabel=y_label)
    return figure, axes


def add_legend_below(
    figure: Figure, axes: Axes, handles: Sequence[Artist], labels: Sequence[str]
) -> None:
    """Extend `figure` below `axes` by a legend. One at the side would shrink it on a phone."""
    width, height = figure.get_size_inches()
    entry_width = LEGEND_HANDLE_INCHES + estimate_label_width(labels)
    column_count = min(max(int(width // entry_width), 1), len(labels))
    line_count = 1 + max(label.count("\n") for label in labels)
    row_count = math.ceil(len(labels) / column_count)
    legend_height = LEGEND_PADDING_INCHES + LEGEND_LINE_INCHES * line_count * row_count
    scale = height / (height + legend_height)
    left, bottom, axes_width, axes_height = axes.get_position().bounds
    figure.set_size_inches(width, height + legend_height)
    axes.set_position((left, 1 - scale * (1 - bottom), axes_width, scale * axes_height))
    figure.legend(handles, labels, loc="lower center", ncols=column_count)


def set_date_ticks(axes: Axes) -> None:
    """Label the x axis of `axes`, which holds datetimes, with a few concise dates."""
    locator = AutoDateLocator(maxticks=7)  # type: ignore[no-untyped-call]
    formatter = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)


def set_row_labels(axes: Axes, labels: list[str]) -> None:
    """Label the y positions 0, 1, ... of `axes` with `labels`, from top to bottom."""
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)


def render_figure(draw_figure: Callable[[], Figure], image_format: str = "") -> bytes:
    """Call `draw_figure` under the project's style, and encode its figure as `image_format`.

    The default format is PNG. If no installed font has one of the glyphs, it is SVG, whose text the
    reader's browser draws.
    """
    with (
        matplotlib.style.context(["default", RC_PARAMS, {"font.family": _list_font_families()}]),
        warnings.catch_warnings(record=True, action="always") as caught_warnings,
    ):
        figure = draw_figure()
        _abbreviate_large_ticks(figure)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()  # type: ignore[no-untyped-call]
        has_missing_glyphs = any(
            "missing from font" in str(warning.message) for warning in caught_warnings
        )
        if image_format == "svg" or (has_missing_glyphs and not image_format):
            return _encode_svg(figure)
        return _encode_png(canvas)


def _abbreviate_large_ticks(figure: Figure) -> None:
    """Label ticks as in `500M` on the axes of `figure` that would get scientific notation."""
    for axes in figure.axes:
        for axis, limits in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
            is_large = max(map(abs, limits)) >= MIN_ABBREVIATED_AXIS_LIMIT
            if is_large and isinstance(axis.get_major_formatter(), ScalarFormatter):
                axis.set_major_formatter(lambda value, _: abbreviate_number(value))


def _encode_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return INVALID_XML_CHARACTERS.sub(b"", buffer.getvalue())


def _encode_png(canvas: FigureCanvasAgg) -> bytes:
    """Encode the pixels that `canvas` has already drawn, which `savefig` would draw again."""
    pixels = canvas.buffer_rgba()  # type: ignore[no-untyped-call]
    image = Image.frombuffer("RGBA", canvas.get_width_height(), pixels).convert("RGB")
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=3)
    return buffer.getvalue()


@cache
def _list_font_families() -> list[str]:
    installed_fonts = {font.name for font in fontManager.ttflist}
    fallback_fonts = [name for name in FALLBACK_FONTS if name in installed_fonts]
    return ["DejaVu Sans", *fallback_fonts, "sans-serif"]


def is_png(image: bytes) -> bool:
    """Tell whether `image` starts with the PNG signature."""
    return image.startswith(b"\x89PNG")


def make_plot_artifacts(plots: dict[str, bytes]) -> dict[str, bytes | str]:
    """Key each image of `plots` by its artifact path, with the extension of its format."""
    files: dict[str, bytes | str] = {}
    for name, image in plots.items():
        extension = "png" if is_png(image) else "svg"
        files[f"plots/{name}.{extension}"] = image
    return files
