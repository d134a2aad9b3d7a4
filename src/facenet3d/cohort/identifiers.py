"""Whether a label in a manifest, such as a timepoint or a group, may give a child away."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from facenet3d.formats.tables import folded

# How the months' names begin in western European languages.
_MONTH = "jan|ene|f[eé][bv]|m[aä]r|mrt|a[pbv]r|ma[yi]|mei|ju[nli]|a[ou][guû]|ago|sep|o[ck]t|nov|d[eéi][cz]"
_DATE = re.compile(
    r"\d{4}"  # a year, a spreadsheet's serial day, or a record number
    r"|\d+\D+\d+\D+\d|\d/\d|\d\d\.\d\d|\d\.\d+\.|^\d\d?-\d\d$"  # three numbers, or day and month
    rf"|(?<![^\W\d_])({_MONTH})[a-z]{{0,6}}[\W_]*\d|\d(st|nd|rd|th)?[\W_]*(of )?({_MONTH})"
)
#: Words that files and labels share, and that are nobody's name.
_USUAL = re.compile(
    "(pre|post)?(op|operative|surgery)?|before|after|baseline|follow|up|followup|visit|group|mo|wk|yr"
    "|(day|week|month|year|control|case)s?"
    "|(un)?(repaired|affected)|normal|cleft|lip|left|right|(uni|bi)lateral|[ub]?clp?|nam|(fe)?male"
)
# A word in the file names of this many subjects is no child's name. One this long is also looked for inside others.
_SHARED_BY, _LONG = 3, 4


def _words(text: str) -> set[str]:
    """Of two letters or more. `IvyChen` is two."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return {word for word in re.findall(r"[^\W\d_]{2,}", folded(parted)) if not _USUAL.fullmatch(word)}


def personal_words(subjects: Mapping[str, str]) -> set[str]:
    """Those of the subjects and of the scans' names. `subjects` has each scan's, or an empty one."""
    owners = defaultdict(set)
    for scan, subject in subjects.items():
        for word in _words(scan):
            owners[word].add(subject)
    return _words(" ".join(subjects.values())) | {
        word for word, each in owners.items() if len(each - {""}) < _SHARED_BY
    }


def may_identify(label: str, personal: Iterable[str]) -> bool:
    words, text = _words(label), folded(label)
    named = bool(words) and any(word in words or (len(word) >= _LONG and word in text) for word in personal)
    return named or bool(_DATE.search(text))
