"""Writes reference.md from the docstrings."""

import inspect
import re
from pathlib import Path
from typing import Any

import localmethods as lm

_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def _markdown(doc: str) -> str:
    """Turn numpydoc's sections into lists, and its examples into code."""
    text, *sections = _SECTION.split(doc)
    parts = [text.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
            continue
        entries = (each.partition("\n") for each in re.split(r"\n(?=\S)", body.strip()))
        lines = [f"- `{head}` {' '.join(rest.split())}".rstrip() for head, _, rest in entries]
        parts.append(f"**{title}**\n\n" + "\n".join(lines))
    return "\n\n".join(parts)


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    kept = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    return f"`{name}{signature.replace(parameters=kept, return_annotation=signature.empty)}`"


def _entry(name: str, thing: Any) -> str:
    parts = [f"## {name}", _call(name, thing), _markdown(inspect.getdoc(thing) or "")]
    lines = []
    for member in dir(thing) if inspect.isclass(thing) else ():
        owner = next(each for each in thing.__mro__ if member in vars(each))
        value = vars(owner)[member]
        is_ours = owner.__module__.startswith("localmethods") and not member.startswith("_")
        if is_ours and isinstance(value, property) and value.__doc__:
            lines.append(f"- `{member}` {' '.join(value.__doc__.split())}")
        elif is_ours and inspect.isfunction(value) and value.__doc__:
            text = _SECTION.split(inspect.cleandoc(value.__doc__))[0]
            lines.append(f"- {_call(member, value)} {' '.join(text.split())}")
    return "\n\n".join(parts + ["**Methods**", "\n".join(lines)] * bool(lines))


def reference() -> str:
    """Return the page."""
    things = {name: getattr(lm, name) for name in lm.__all__ if name not in ("plot", "theory")}
    for module in lm.plot, lm.theory:
        prefix = module.__name__.partition(".")[2]
        functions = (n for n in module.__all__ if inspect.isfunction(getattr(module, n)))
        things |= {f"{prefix}.{name}": getattr(module, name) for name in functions}
    links = " · ".join(f"[{name}](#{name.lower().replace('.', '')})" for name in things)
    head = f"# Reference\n\nWritten from the docstrings by `python docs/reference.py`.\n\n{links}"
    return "\n\n".join([head, *(_entry(*each) for each in things.items())]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(reference(), "utf-8")
