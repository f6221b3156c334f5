"""Values that are typed on the command line."""

import ast
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

KEYWORDS = {"true": True, "false": False, "none": None, "null": None}
# Text that was probably meant as a truth value, a number or a collection.
AMBIGUOUS_TEXT = re.compile(r"(?i)yes|no|on|off|[-+\d.,\s]*|[-+]?[\d.]+%|[\[({'\"].*")


def parse_literal(text: str) -> Any:
    """Return the TOML or Python value that `text` spells, or `text` itself if it is clearly a word."""
    text = text.strip()
    if text.lower() in KEYWORDS:
        return KEYWORDS[text.lower()]
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    if text.startswith(("[", "(", "{")):
        with suppress(SyntaxError, TypeError, ValueError):
            return ast.literal_eval(text)
    with suppress(ValueError):
        if not text.lstrip("+-").isdigit():  # 007 can be a number or a code.
            return float(text)
    if AMBIGUOUS_TEXT.fullmatch(text):
        raise ValueError(
            f"The value {text!r} is ambiguous; write true, false, none, a number such as 1.5, a list such as "
            f"[1, 5], or text in quotes, such as '\"{text}\"'"
        )
    return text


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Return the table of the KEY=VALUE arguments of --env-kwargs."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, separator, text = (part.strip() for part in assignment.partition("="))
        if not separator or not key or key in values:
            raise ValueError(f"--env-kwargs expects KEY=VALUE, once for each key, got {assignment!r}")
        values[key] = parse_literal(text)
    return values
