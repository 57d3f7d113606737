"""The URLs that people type, and the credentials in them."""

import re
from urllib.parse import unquote

from stack2_assets.errors import UserError

# People paste passwords unescaped, slashes and all.
USER_INFO = r"[^/]*|[^/:]*:[^@]*"
_URL = re.compile(rf"(?i)([a-z][a-z0-9+.-]*://)(?:({USER_INFO})@)?([^/?#]*)([^?#]*).*")
_SCP = re.compile(r"([\w.-]+@[\w.-]+|[\w-]+(\.[\w-]+)+):.+")
# User names and passwords that were typed into URLs, by the URL without them.
# They end with the process.
TYPED_CREDENTIALS: dict[str, tuple[str, str]] = {}


def is_url(source: str) -> bool:
    return bool(_URL.fullmatch(source) or _SCP.fullmatch(source))


def origin_of(url: str) -> str:
    """The scheme, host and port."""
    return _URL.sub(r"\1\3", url).lower()


def without_credentials(url: str) -> str:
    """What may be saved and shown. Over HTTP even a user name may be a token."""
    if url.count("://") > 1:
        raise UserError("two URLs are run together; write a list as [first, second]")
    if not (match := _URL.fullmatch(url.strip())):
        return url
    scheme, (user, _, password) = match[1].lower(), (match[2] or "").partition(":")
    place = f"{match[3]}{match[4].rstrip('/')}"
    if not scheme.startswith("http"):
        return f"{scheme}{user and f'{user}@'}{place}"
    if match[2]:
        TYPED_CREDENTIALS[scheme + place] = (unquote(user), unquote(password))
    return scheme + place
