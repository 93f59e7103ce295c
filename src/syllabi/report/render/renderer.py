"""Renders charts in a process of its own, since the renderer aborts if it cannot reserve memory.

    python renderer.py FOLDER < {name: spec}

It writes the page's script and then each figure, and imports nothing of ours, to start quickly.
"""

import json
import sys
from pathlib import Path

SCRIPT = "vega.js"
UNDRAWN = "undrawn.txt"  # the characters that no font on this machine has
FORMATS = ("svg", "pdf", "png")

_PNG_SCALE = 2.7  # about 300 dots an inch across a page's width
_MOST_LETTERS = 100
_LETTER = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="20" height="20">'
    '<text y="15" font-family="Arial, Liberation Sans, sans-serif">{}</text></svg>'
)


def _render(folder: Path) -> None:
    import vl_convert

    def save(name: str, content: bytes) -> None:
        (folder / "partial").write_bytes(content)
        (folder / "partial").replace(folder / name)

    specs = json.load(sys.stdin)
    save(SCRIPT, vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;").encode())
    for name, spec in specs.items():
        svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
        save(f"{name}.svg", svg.encode())
        save(f"{name}.pdf", vl_convert.svg_to_pdf(svg))
        save(f"{name}.png", vl_convert.svg_to_png(svg, scale=_PNG_SCALE))

    def drawn(character: str) -> bytes:
        return vl_convert.svg_to_png(_LETTER.format(character))

    text, box = json.dumps(specs, ensure_ascii=False), drawn("\U0010fffd")
    rare = [x for x in dict.fromkeys(text) if x.isprintable() and not x.isascii()][:_MOST_LETTERS]
    save(UNDRAWN, "".join(x for x in rare if drawn(x) == box).encode())


if __name__ == "__main__":
    _render(Path(sys.argv[1]))
