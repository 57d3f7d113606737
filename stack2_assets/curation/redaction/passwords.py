"""Passwords in assignments, URLs, connection strings and SQL."""

import re

from stack2_assets.curation.redaction.assignments import assigned
from stack2_assets.curation.redaction.spans import Window, matching

_MIN_CHARS = 4
_NOT_A_VALUE = re.compile(
    rb"""(?ix)
      \s | ^[<{\[(].*[>}\])],?$ | ^[$%@#:&*!]\{?\(?[a-z_][a-z_.]*\d?[})%]?s?$
    | ^\$[({] | \{\{ | [$#%]\{ | \\(033|x1b|e)\[
    | ^\$[a-z_]{3,}/ | ^-- | ^\^\d | [a-z]\[$
    | ^%[(\w]\w*\)?s | ^\{ | ^(.)\1*$ | ^[./~] | :// | \|[a-z] | ^\W+$ | \.\.\.
    | ^(null|none|nil|true|false|undefined|empty|string|text|str|bool|boolean|required|optional
        |hashed|hidden|sometimes|nullable|confirmed|redacted|yes|no|prompt|auto|default|off),?$
    """
)
# The name of a field or a stand-in, such as current_password or your-password-here.
_LABEL = re.compile(rb"(?i)[a-z_.:\[\]-]*(pass(word|wd|phrase)?|pwd|secret)[a-z_.:\[\]-]*")
# Words that merely end in "pass", and the shell's working directory.
_NOT_A_PASSWORD_NAME = re.compile(
    rb"[a-z](?<!db)(?<!user)(?<!admin)(?<!root)(?<!tp)(?<!sql)(?<!store)(?<!key)pass$|ASKPASS$"
    rb"|(?i:(by|render|multi|proxy|low|high|first|second|fastcgi|uwsgi)[_-]?pass$)|^\$?(OLD)?PWD$"
)
_CLEARLY_A_PASSWORD = re.compile(
    rb"(?i)pass(word|wd|phrase)|([a-z][_.]|db|user|admin|root|tp|sql|store)pass$|.pwd"
)


def _is_value(value: bytes) -> bool:
    return not (_NOT_A_VALUE.search(value) or _LABEL.fullmatch(value))


def _is_password(name: bytes, value: bytes) -> bool:
    if _NOT_A_PASSWORD_NAME.search(name) or not _is_value(value):
        return False
    # `pass`, `pwd` and `secret` have other meanings, so a plain word is not enough for them.
    is_plain = re.fullmatch(rb"[A-Za-z_./:-]+,?", value)
    return not is_plain or bool(_CLEARLY_A_PASSWORD.search(name))


def _has_value(match: re.Match[bytes], _window: Window) -> bool:
    return _is_value(match["value"])


DETECTORS = [
    *assigned("pass(?:word|wd|phrase)?|pwd|secret", _MIN_CHARS, "PASSWORD", _is_password),
    matching(
        r"://[^\s/:\"']*:[^\s/\"']+@",
        r"://[^\s/:\"'<>]{0,128}:(?P<value>[^\s/\"'<>\\]{3,256})@(?=[\w\[${%])",
        "PASSWORD",
        _has_value,
    ),
    matching(
        r"(?i)(identified by|password) '",
        r"(?:(?i:identified by|(?:with|encrypted|login) password)) '(?P<value>[^\s'\"]{4,256})'",
        "PASSWORD",
        _has_value,
    ),
]
