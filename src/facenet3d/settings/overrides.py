"""`key=value` as people type it, in the grammar that Hydra reads."""

import re
from collections.abc import Iterator, Mapping

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from facenet3d.core.errors import UsageError

#: Their values are paths and names: any text, and possibly a patient's.
TEXT_KEYS = ("model", "out", "ict", "cache", "folder", "manifest", "template_mesh", "results", "rater")
# In these `${seed}` stands for another setting, as anywhere in Hydra.
_INTERPOLATED = ("out", "cache")
_IN_QUOTES = r"""('([^'\\]|\\.)*'|"([^"\\]|\\.)*")"""
_ALREADY_QUOTED = re.compile(f"{_IN_QUOTES}(,{_IN_QUOTES})*")


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def as_overrides(keywords: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    """Of a call in Python. None leaves a setting as it is."""
    for key, value in keywords.items():
        if isinstance(value, Mapping):
            yield from as_overrides(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}={list(value) if isinstance(value, tuple) else value}"


def as_text(key: str, value: str) -> str:
    if value in ("", "null"):
        return value
    if key not in _INTERPOLATED:
        value = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return QuotedString(value, Quote.single).with_quotes()


def quoted(override: str, sweep: bool = False) -> str:
    """With a text value in quotes. In a `sweep`, commas part several values, unless the user has quoted them."""
    head, _, value = override.partition("=")
    if (key := key_of(override)) in TEXT_KEYS and not _ALREADY_QUOTED.fullmatch(value):
        override = f"{head}={','.join(as_text(key, each) for each in (value.split(',') if sweep else [value]))}"
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException as error:
        raise UsageError(
            f"{override!r} is no setting of the form key=value, or its value is not one that {key} takes"
        ) from error
    return override
