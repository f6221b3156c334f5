"""File names for users' text."""

import hashlib
import re
import unicodedata

MAX_NAME_BYTES = 100


def create_file_name(text: str) -> str:
    """Return a single path component for `text`. Different texts can have the same one."""
    name = re.sub(r"[^\w.=-]+|^\.", "_", unicodedata.normalize("NFC", text))
    return name.encode()[:MAX_NAME_BYTES].decode(errors="ignore") or "_"


def reserve_name(name: str, identity: str, reserved: set[str]) -> str:
    """Return `name`, with a hash of `identity` if it is in `reserved`, and add the result there.

    Case is ignored, as many file systems do.
    """
    while name.casefold() in reserved:
        name += f"-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    reserved.add(name.casefold())
    return name
