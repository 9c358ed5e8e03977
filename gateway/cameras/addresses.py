"""Addresses that may hold a password, and `${NAME}` from the environment.

No message here repeats any part of an address.
"""

import re
from urllib.parse import quote, urlsplit

from gateway.paths import expanded

_PARTS = re.compile(r"(\w[\w+.-]*://)([^/]*)(@.*)", re.DOTALL)  # around the user and password


def expanded_address(text: str) -> str:
    """A password from the environment is taken literally, whatever characters it has."""
    if not (parts := _PARTS.fullmatch(text)):
        return expanded(text)
    return parts[1] + expanded(parts[2], lambda value: quote(value, ":")) + expanded(parts[3])


def checked_address(text: str, *schemes: str) -> str:
    """With its password escaped: a bare `#` or `?` would make the user's name the host."""
    if re.search(r"[\x00-\x1f\x7f]", text := text.strip()):
        raise ValueError("it holds a control character; write it between single quotes")
    if parts := _PARTS.fullmatch(text):
        text = parts[1] + quote(parts[2], ":%!$&'()*,;=") + parts[3]
    try:
        address = urlsplit(text)
        _ = address.port
    except ValueError:
        raise ValueError("its host or port is wrong; in a password, write / as %2F") from None
    if schemes and not (address.scheme in schemes and address.hostname):
        raise ValueError(f"it must be an address that starts with {':// or '.join(schemes)}://")
    return address.scheme + text[len(address.scheme) :]  # FFmpeg knows only lower case


def without_login(text: str) -> str:
    return parts[1] + parts[3][1:] if (parts := _PARTS.fullmatch(text)) else text
