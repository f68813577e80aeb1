"""Convolution and pooling, one sample at a time."""

from typing import NamedTuple

from downslope_kernels.common.matrix import Matrix, Span, padded, row_at
from downslope_kernels.dialect import (
    LANES,
    Floats,
    Line,
    at,
    inline,
    kernel,
    lane_numbers,
    load,
    store,
    store_half,
    where_less,
)
from downslope_kernels.layers.program import ACROSS, BREADTH, DOWN, SOURCE, Program, about

BAND_LINES = 256  # of patches, which stay in the L1 cache from one tap to the next


class Window(NamedTuple):
    height: int
    width: int
    down: int  # strides
    across: int
    top: int  # padding
    left: int
    breadth: int  # of the source
    places: int  # across the result


@inline
def window_of(program: Program, level: int, out: Matrix, image: Matrix) -> Window:
    """A sequence is an image one pixel across. It is laid flat, since the inner loops go across."""
    w: Window = Window(
        about(program, level, DOWN),
        about(program, level, ACROSS),
        about(program, level, DOWN + 1),
        about(program, level, ACROSS + 1),
        about(program, level, DOWN + 2),
        about(program, level, ACROSS + 2),
        about(program, about(program, level, SOURCE), BREADTH),
        about(program, level, BREADTH),
    )
    if w.breadth == 1 and w.width == 1:
        return Window(1, w.height, 1, w.down, 0, w.top, image.rows, out.rows)
    return w


@inline
def patches_in(scratch: Floats, w: Window, rows: int, channels: int) -> Matrix:
    """A row has a Line to spare, since taps are stored in whole Lines that overlap."""
    taps: int = w.height * w.width * channels
    return Matrix(scratch, rows, taps, padded(taps + LANES - 1), 1)


@inline
def places_inside(w: Window, dx: int) -> Span:
    """Those at which this column of the window lies within the image."""
    first: int = min(w.places, (max(0, w.left - dx) + w.across - 1) // w.across)
    last: int = min(w.places, max(0, w.breadth + w.left - dx + w.across - 1) // w.across)
    return Span(first, max(0, last - first))


@inline
def copy_runs(target: Matrix, source: Floats, step: int) -> None:
    """Fill each row of `target`. What follows a row is spoilt, for up to a Line."""
    for j in range(0, target.columns, LANES):
        if 2 * (target.columns - j) <= LANES:
            for r in range(target.rows):
                store_half(row_at(target, r), j, load(source, r * step + j))
        else:
            for r in range(target.rows):
                store(row_at(target, r), j, load(source, r * step + j))


@inline
def blank(cells: Floats, count: int) -> None:
    for j in range(count):
        cells[j] = 0.0


@inline
def blank_margins(patches: Matrix, w: Window, band: Span, height: int, channels: int) -> None:
    """Give zeros to the taps that lie outside the image."""
    for dx in range(w.width):
        inside: Span = places_inside(w, dx)
        for y in range(band.first, band.first + band.size):
            for dy in range(w.height):
                is_within: bool = 0 <= y * w.down + dy - w.top < height
                taps: Floats = at(row_at(patches, y * w.places), (dy * w.width + dx) * channels)
                for x in range(inside.first):
                    blank(at(taps, x * patches.row_step), channels)
                for x in range(inside.first + (inside.size if is_within else 0), w.places):
                    blank(at(taps, x * patches.row_step), channels)


@inline
def cut_band(patches: Matrix, image: Matrix, w: Window, band: Span) -> None:
    channels: int = image.columns
    height: int = image.rows // w.breadth
    is_inside: bool = w.left == 0 and places_inside(w, w.width - 1).size == w.places
    # With no padding between pixels, a whole row of the window is one run. A short one may also
    # reach over the margins, and read whatever lies there: at worst the panel, or the next level.
    is_run: bool = image.row_step == channels and (is_inside or w.width * channels <= 2 * LANES)
    pixels: int = w.width if is_run else 1
    for dy in range(w.height):
        for dx in range(0, w.width, pixels):
            inside: Span = Span(0, w.places) if is_run else places_inside(w, dx)
            for y in range(band.first, band.first + band.size):
                row: int = y * w.down + dy - w.top
                if 0 <= row < height:
                    place: Floats = row_at(patches, y * w.places + inside.first)
                    taps: Floats = at(place, (dy * w.width + dx) * channels)
                    runs: Matrix = Matrix(taps, inside.size, pixels * channels, patches.row_step, 1)
                    pixel: int = row * w.breadth + inside.first * w.across + dx - w.left
                    copy_runs(runs, row_at(image, pixel), w.across * image.row_step)
    if not is_inside or w.top > 0 or (band.first + band.size - 1) * w.down + w.height > height:
        blank_margins(patches, w, band, height, channels)


@kernel
def cut_patches(patches: Matrix, image: Matrix, w: Window) -> None:
    """Each row of `patches` gets the pixels under one place of the window."""
    downs: int = patches.rows // w.places
    band: int = 1 + BAND_LINES * LANES // (w.places * patches.row_step)
    for y in range(0, downs, band):
        cut_band(patches, image, w, Span(y, min(band, downs - y)))


@kernel
def add_patches(image: Matrix, patches: Matrix, w: Window) -> None:
    channels: int = image.columns
    height: int = image.rows // w.breadth
    for dy in range(w.height):
        for dx in range(w.width):
            inside: Span = places_inside(w, dx)
            for y in range(patches.rows // w.places):
                row: int = y * w.down + dy - w.top
                taps: Floats = at(row_at(patches, y * w.places), (dy * w.width + dx) * channels)
                start: Floats = row_at(image, row * w.breadth + dx - w.left)
                for j in range(0, channels if 0 <= row < height else 0, LANES):
                    for x in range(inside.first, inside.first + inside.size):
                        cells: Line = load(taps, x * patches.row_step + j)
                        cells = where_less(lane_numbers(), float(channels - j), cells, 0.0)
                        pixel: int = x * w.across * image.row_step + j
                        store(start, pixel, load(start, pixel) + cells)


@kernel
def max_pool(out: Matrix, image: Matrix, w: Window) -> None:
    for y in range(out.rows // w.places):
        for x in range(w.places):
            corner: int = y * w.down * w.breadth + x * w.across
            for j in range(0, out.columns, LANES):
                top: Line = load(row_at(image, corner), j)
                for dy in range(w.height):
                    for dx in range(w.width):
                        cells: Line = load(row_at(image, corner + dy * w.breadth + dx), j)
                        top = where_less(top, cells, cells, top)
                store(row_at(out, y * w.places + x), j, top)


@kernel
def max_pool_back(below: Matrix, slopes: Matrix, out: Matrix, image: Matrix, w: Window) -> None:
    """Add each slope to the first pixel that was the largest."""
    for y in range(out.rows // w.places):
        for x in range(w.places):
            corner: int = y * w.down * w.breadth + x * w.across
            for j in range(0, out.columns, LANES):
                top: Line = load(row_at(out, y * w.places + x), j)
                unspent: Line = load(row_at(slopes, y * w.places + x), j)
                for dy in range(w.height):
                    for dx in range(w.width):
                        pixel: int = corner + dy * w.breadth + dx
                        given: Line = where_less(load(row_at(image, pixel), j), top, 0.0, unspent)
                        unspent -= given
                        store(row_at(below, pixel), j, load(row_at(below, pixel), j) + given)
