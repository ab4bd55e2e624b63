"""One self-contained HTML page, in which all text is escaped and nothing can run or be fetched."""

import base64
from collections.abc import Collection, Sequence
from html import escape
from pathlib import Path

from localmethods import __version__
from localmethods.files import replacing
from localmethods.text import plain

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.55rem; line-height: 1.25; margin-bottom: .4rem; }
h2 { font-size: 1.15rem; margin: 2.2rem 0 .5rem; padding-top: .8rem; border-top: 1px solid #ddd; }
p { max-width: 48rem; margin: .5rem 0; }
.small, figcaption, footer { color: #595959; font-size: .875rem; }
.scroll { overflow-x: auto; margin: .8rem 0; }
table { border-collapse: collapse; font-size: .92rem; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem 1.1rem .25rem 0; text-align: left; white-space: pre; }
thead th { border-bottom: 1px solid #888; }
tbody tr + tr td { border-top: 1px solid #eee; }
.number { text-align: right; }
.figures { display: grid; gap: 1.2rem; margin: 1rem 0;
           grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); }
figure { margin: 0; break-inside: avoid; }
img { width: 100%; }
footer { margin: 2.5rem 0 1rem; }
"""


def _text(text: object) -> str:
    return escape(plain(str(text)))


class Page:
    """Collects the parts in order."""

    def __init__(self, title: str) -> None:
        self._title, self._parts = _text(title), [f"<h1>{_text(title)}</h1>"]

    def heading(self, text: str) -> None:
        """Begin a section."""
        self._parts.append(f"<h2>{_text(text)}</h2>")

    def say(self, *paragraphs: str, is_small: bool = False) -> None:
        """Add paragraphs."""
        opening = '<p class="small">' if is_small else "<p>"
        self._parts += [f"{opening}{_text(each)}</p>" for each in paragraphs]

    def table(
        self, lines: Sequence[Sequence[str]], numbers: Collection[int] = (), has_header: bool = True
    ) -> None:
        """Add a table, with the columns at some positions set to the right."""

        def row(cells: Sequence[str], tag: str) -> str:
            kinds = (' class="number"' * (at in numbers) for at in range(len(cells)))
            pairs = zip(kinds, cells, strict=True)
            tagged = "".join(f"<{tag}{kind}>{_text(cell)}</{tag}>" for kind, cell in pairs)
            return f"<tr>{tagged}</tr>"

        head = f"<thead>{row(lines[0], 'th')}</thead>" if has_header else ""
        body = "\n".join(row(cells, "td") for cells in lines[has_header:])
        self._parts.append(f'<div class="scroll"><table>{head}<tbody>{body}</tbody></table></div>')

    def figures(self, pictures: Sequence[tuple[bytes, str]]) -> None:
        """Add SVG pictures with their captions, side by side where there is room."""
        figures = (
            f'<figure><img alt="{_text(caption)}" src="data:image/svg+xml;base64,'
            f'{base64.b64encode(svg).decode()}"><figcaption>{_text(caption)}</figcaption></figure>'
            for svg, caption in pictures
        )
        self._parts.append(f'<div class="figures">{"".join(figures)}</div>')

    def write(self, path: Path) -> None:
        """Write the file."""
        lines = [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f'<link rel="icon" href="data:,"><title>{self._title}</title>',
            f"<style>{_STYLE}</style></head><body><main>",
            *self._parts,
            f"</main><footer>Made by localmethods {__version__}.</footer></body></html>\n",
        ]
        with replacing(path) as stream:
            stream.write("\n".join(lines).encode())
