"""`key=value` as people type it, in the grammar that Hydra reads."""

import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from facenet3d.errors import UsageError

#: Their values are paths and names: any text, and possibly a patient's.
TEXT_KEYS = ("model", "out", "ict", "cache", "folder", "manifest", "template_mesh", "results", "rater")
# In these `${seed}` stands for another setting, as anywhere in Hydra.
_INTERPOLATED = ("out", "cache")
_ALREADY_QUOTED = re.compile(r"""('[^']*'|"[^"]*")(,('[^']*'|"[^"]*"))*""")


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def _as_text(key: str, value: str) -> str:
    if value in ("", "null"):
        return value
    if key not in _INTERPOLATED:
        value = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return QuotedString(value, Quote.single).with_quotes()


def quoted(override: str, sweep: bool = False) -> str:
    """With a text value in quotes. In a `sweep`, commas part several values, unless the user has quoted them."""
    head, _, value = override.partition("=")
    if (key := key_of(override)) in TEXT_KEYS and not _ALREADY_QUOTED.fullmatch(value):
        override = f"{head}={','.join(_as_text(key, each) for each in (value.split(',') if sweep else [value]))}"
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException as error:
        raise UsageError(
            f"{override!r} is no setting of the form key=value, or its value is not one that {key} takes"
        ) from error
    return override
