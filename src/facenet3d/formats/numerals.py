"""Numbers as text mesh files spell them."""

import re


def with_plain_nans(text: bytes) -> bytes:
    """Windows programs print what is not a finite number as `1.#QNAN0`, `1.#INF00` or `nan(ind)`."""
    if (b"#" in text and b".#" in text) or b"(" in text:  # One byte is found much faster than two.
        return re.sub(rb"1\.#(QNAN|SNAN|IND|INF)\d*|nan\(\w*\)", b"nan", text)
    return text
