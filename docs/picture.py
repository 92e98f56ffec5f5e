#!/usr/bin/env python3
"""Regenerates the pictures of the dashboard from a real run on the demo service.

Usage: docs/picture.py [SAMPCOV]
It needs cc and tmux, and builds sampcov unless it is given a binary.
"""

import re
import subprocess
import sys
import tempfile
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, product
from pathlib import Path
from xml.sax.saxutils import escape

ROOT = Path(__file__).resolve().parent.parent
# Each picture's name, its columns and rows, and the keys that lead to it.
PICTURES = [
    ("dashboard", 112, 32, ["1"]),
    ("source", 140, 32, ["4", "/entry->checksum)", "Enter", "Escape", "a"]),
]
SECONDS = 8
WIDTH, HEIGHT, MARGIN = 9, 19, 14
PAPER, INK = "#14171c", "#d8dce2"

# Terminals draw these themselves, so that they join up. Each is left, top, width and height.
BOXES = {
    **{glyph: (0, 1 - n / 8, 1, n / 8) for n, glyph in enumerate("▁▂▃▄▅▆▇█", 1)},
    "▏": (0, 0, 1 / 8, 1),
    "▐": (0.5, 0, 0.5, 1),
    "━": (0, 0.42, 1, 0.2),
    "╸": (0, 0.42, 0.5, 0.2),
    "─": (0, 0.5, 1, 1 / HEIGHT),
    "│": (0.45, 0, 1 / WIDTH, 1),
}
BRAILLE = 0x2800
# The column and row of the dot for each bit of a Braille pattern.
DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]


@dataclass(frozen=True)
class Pen:
    """The attributes of a cell."""

    ink: str | None = None
    paper: str | None = None
    bold: bool = False
    reverse: bool = False


def colour(index: int) -> str:
    """One of xterm's colours from 16 up, which are all that the dashboard uses."""
    if index >= 232:
        return "#" + f"{8 + 10 * (index - 232):02x}" * 3
    steps = [(index - 16) // 36, (index - 16) // 6 % 6, (index - 16) % 6]
    return "#" + "".join(f"{55 + 40 * step if step else 0:02x}" for step in steps)


def change(pen: Pen, sequence: str) -> Pen:
    """The pen after the parameters of an SGR sequence."""
    codes = iter(int(code or 0) for code in sequence.split(";"))
    for code in codes:
        chosen = colour([next(codes), next(codes)][1]) if code in (38, 48) else None
        if code == 0:
            pen = Pen()
        elif code in (1, 22):
            pen = replace(pen, bold=code == 1)
        elif code in (7, 27):
            pen = replace(pen, reverse=code == 7)
        elif code in (38, 39):
            pen = replace(pen, ink=chosen)
        elif code in (48, 49):
            pen = replace(pen, paper=chosen)
    return pen


def is_drawn(glyph: str) -> bool:
    """Whether it is a box or a Braille pattern, which few fonts have."""
    return glyph in BOXES or 0 <= ord(glyph) - BRAILLE < 256


def runs(screen: str) -> Iterator[tuple[int, int, str, Pen]]:
    """The column, row, text and pen of each run of one drawn glyph, or of other text."""
    pen = Pen()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for sequence, text in re.findall(r"\x1b\[([0-9;]*)m|([^\x1b]+)", line):
            pen = pen if text else change(pen, sequence)
            for _, glyphs in groupby(text, lambda glyph: glyph if is_drawn(glyph) else ""):
                run = "".join(glyphs)
                yield column, row, run, pen
                column += sum(1 + (unicodedata.east_asian_width(c) == "W") for c in run)


def rectangle(x: float, y: float, width: float, height: float, style: str) -> str:
    """The measures are in cells."""
    return (
        f'<rect x="{x * WIDTH:g}" y="{y * HEIGHT:g}" width="{width * WIDTH:g}" '
        f'height="{height * HEIGHT:g}" {style}/>'
    )


def svg(screen: str, columns: int, rows: int) -> str:
    """A picture of what `tmux capture-pane -e` printed."""
    parts = []
    for x, y, text, pen in runs(screen):
        ink, paper = pen.ink or INK, pen.paper
        if pen.reverse:
            ink, paper = paper or PAPER, ink
        if paper:
            parts.append(rectangle(x, y, len(text), 1, f'fill="{paper}"'))
        if text[0] in BOXES:
            left, top, width, height = BOXES[text[0]]
            style = f'fill="{ink}"'
            spans: list[tuple[int, float]] = (
                [(0, len(text))] if width == 1 else [(n, width) for n in range(len(text))]
            )
            parts += [rectangle(x + left + at, y + top, size, height, style) for at, size in spans]
        elif is_drawn(text[0]):
            dots = [dot for bit, dot in enumerate(DOTS) if ord(text[0]) >> bit & 1]
            for n, (across, down) in product(range(len(text)), dots):
                left, top = x + n + across / 2 + 0.1, y + down / 4 + 0.05
                parts.append(rectangle(left, top, 0.3, 0.15, f'fill="{ink}"'))
        elif shown := [(x + n, glyph) for n, glyph in enumerate(text) if glyph != " "]:
            places = " ".join(str(column * WIDTH) for column, _ in shown)
            weight = ' font-weight="bold"' if pen.bold else ""
            glyphs = escape("".join(glyph for _, glyph in shown))
            parts.append(
                f'<text x="{places}" y="{y * HEIGHT + 14}" fill="{ink}"{weight}>{glyphs}</text>'
            )
    width, height = columns * WIDTH + 2 * MARGIN, rows * HEIGHT + 2 * MARGIN
    head = f"""\
<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"
 viewBox="0 0 {width} {height}" font-size="15"
 font-family="DejaVu Sans Mono,Menlo,Consolas,monospace">
<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>
<g transform="translate({MARGIN} {MARGIN})" shape-rendering="crispEdges">"""
    return "\n".join([head, *parts, "</g></svg>\n"])


def photograph(sampcov: Path, scratch: Path) -> None:
    """Attaches to the demo in a tmux server of its own, and saves the pictures."""

    def tmux(*arguments: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(scratch / "tmux"), *arguments]
        return subprocess.check_output(command, text=True, cwd=scratch)

    build = ["cc", "-O2", "-g", f"-fdebug-prefix-map={ROOT}=/src", "targets/demo.c"]
    subprocess.run([*build, "-o", scratch / "demo"], check=True, cwd=ROOT)
    with subprocess.Popen([scratch / "demo"], stdout=subprocess.DEVNULL) as demo:
        try:
            attach = ["env", "-u", "NO_COLOR", str(sampcov), "attach", str(demo.pid)]
            attach += [f"--source-map=/src={ROOT}", "--watch=handle_compact"]
            tmux("new-session", "-d", *attach)
            time.sleep(SECONDS)
            for name, columns, rows, keys in PICTURES:
                tmux("resize-window", "-x", str(columns), "-y", str(rows))
                for key in keys:
                    tmux("send-keys", key)
                    time.sleep(0.3)
                time.sleep(1)
                screen = tmux("capture-pane", "-e", "-N", "-p")
                (ROOT / "docs" / f"{name}.svg").write_text(svg(screen, columns, rows), "utf-8")
            tmux("send-keys", "q")
            time.sleep(1)
        finally:
            demo.kill()


def main() -> None:
    """See the module's description."""
    if len(sys.argv) < 2:
        subprocess.run(["cargo", "build", "--release", "--locked"], check=True, cwd=ROOT)
    sampcov = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "target/release/sampcov")
    with tempfile.TemporaryDirectory() as scratch:
        photograph(sampcov.resolve(), Path(scratch))


if __name__ == "__main__":
    main()
