"""Reads what a docstring in Google's style says of each argument."""

import inspect
import re

_HEADINGS = ("Args:", "Arguments:", "Parameters:", "Attributes:")
_ENTRY = re.compile(r"\*{0,2}(\w+) *(?:\(.*?\))? *:(.*)")


def split_docstring(owner: object) -> tuple[str, dict[str, str]]:
    """The text without its `Args:` or `Attributes:` section, and that section's text for each name."""
    text = inspect.getdoc(owner) or ""
    if isinstance(owner, type) and text.startswith(f"{owner.__name__}("):
        return "", {}  # A dataclass without a docstring is given its signature as one.
    lines = text.splitlines()
    start = next((index for index, line in enumerate(lines) if line.strip() in _HEADINGS), len(lines))
    notes: dict[str, str] = {}
    name, margin, end = "", 0, start + 1
    for line in lines[end:]:
        words, indent = line.strip(), len(line) - len(line.lstrip())
        entry = _ENTRY.fullmatch(words)
        if entry and (not name or indent == margin) and (indent > 0 or entry[2]):
            name, margin = entry[1], indent
            notes[name] = entry[2].strip()
        elif words and name and indent > margin:
            notes[name] = f"{notes[name]} {words}".lstrip()
        elif words:
            break
        end += 1
    return ("\n".join(lines[:start] + lines[end:]).strip(), notes) if notes else (text, {})
