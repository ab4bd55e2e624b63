"""Small pieces of wording, and users' text made safe to show."""

import re

# Control characters, line separators, lone surrogates, and marks that reorder what follows.
_ACTIVE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def plain(text: str) -> str:
    """Spell out the characters that a terminal would obey.

    Brackets are left alone: give Rich the result as `Text`, or print it with markup off.
    """
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def figure(value: float) -> str:
    """Return a score to four digits."""
    return f"{value:,.0f}" if 999.95 <= abs(value) < 1e15 else f"{value:#.4g}"
