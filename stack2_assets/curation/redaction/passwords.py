"""Passwords in assignments, URLs, connection strings and SQL."""

import re

from stack2_assets.curation.redaction.assignments import assigned
from stack2_assets.curation.redaction.spans import Window, matching

_MIN_CHARS = 4
_NOT_A_VALUE = re.compile(
    rb"""(?ix)
      \s | ^[<{\[(].*[>}\])],?$ | ^[$%@#:&*!]\{?\(?[a-z_][a-z_.]*\d?[})%]?s?$
    | ^\$[({] | \{\{ | [$#%]\{ | \\(033|x1b|e)\[
    | ^[\^~]?\d+\.\d+\.\d+$ | (?-i:^[a-z]+(\.[a-zA-Z_]+){2,}$)
    | ^\$[a-z_]{3,}/ | ^-- | ^\^\d | [a-z]\[$
    | ^%[(\w]\w*\)?s | ^\{ | ^(.)\1*$ | ^[./~] | :// | \|[a-z] | ^\W+$ | \.\.\.
    | ^(null|none|nil|true|false|undefined|empty|string|text|str|bool|boolean|required|optional
        |hashed|hidden|sometimes|nullable|confirmed|redacted|yes|no|prompt|auto|default|off),?$
    """
)
# The name of a field or a stand-in, such as current_password or your-password-here.
_LABEL = re.compile(rb"(?i)[a-z_.:/#\[\]-]*(pass(word|wd|phrase)?|pwd|secret)[a-z_.:/#\[\]-]*")
# Under such a name, a single word is a message.
_ABOUT_A_PASSWORD = re.compile(
    rb"(?i)(invalid|incorrect|reset|forgot|change|update|confirm|enter|show|hide|missing|label"
    rb"|repeat|retype|new|old|current)d?[_.-]?pass"
)
# Words that merely end in "pass", and the shell's working directory.
_NOT_A_PASSWORD_NAME = re.compile(
    rb"[a-z](?<!db)(?<!user)(?<!admin)(?<!root)(?<!tp)(?<!sql)(?<!store)(?<!key)pass$|ASKPASS$"
    rb"|(?i:(by|render|multi|proxy|low|high|first|second|fastcgi|uwsgi)[_-]?pass$)|^\$?(OLD)?PWD$"
    rb"|(?i:existing_?secret|pull_?secret)"
)
_CLEARLY_A_PASSWORD = re.compile(
    rb"(?i)pass(word|wd|phrase)|([a-z][_.]|db|user|admin|root|tp|sql|store)pass$|.pwd"
)


def _is_value(value: bytes) -> bool:
    return not (_NOT_A_VALUE.search(value) or _LABEL.fullmatch(value))


def _is_password(name: bytes, value: bytes) -> bool:
    if _NOT_A_PASSWORD_NAME.search(name) or not _is_value(value):
        return False
    if re.fullmatch(rb"[A-Za-z\x80-\xff]+[!.:?]?", value) and (
        not value.isascii() or (value.istitle() and _ABOUT_A_PASSWORD.search(name))
    ):
        return False  # a translation
    # `pass`, `pwd` and `secret` have other meanings, so a plain word is not enough for them.
    is_plain = re.fullmatch(rb"[A-Za-z_./:-]+,?", value)
    return not is_plain or bool(_CLEARLY_A_PASSWORD.search(name))


def _has_value(match: re.Match[bytes], _window: Window) -> bool:
    return _is_value(match["value"])


def _has_unlikely_word(match: re.Match[bytes], window: Window) -> bool:
    return _has_value(match, window) and not re.fullmatch(rb"[a-z.-]+|[A-Z_]+", match["value"])


_QUOTED = r"(?P<quote>[\"'])(?P<value>[^\s\"'\\]{4,256})(?P=quote)"
_ARGUMENT = r"(?:\"[^\"\n]{0,200}\"|'[^'\n]{0,200}'|[\w.$]{1,60}), ?"
# Functions that take a password, by the number of arguments before it.
_CALLS = {
    1: r"\bauth ?= ?|\.login|Basic[Aa]uth|DigestAuth|NetworkCredential|PasswordCredentials",
    2: r"getConnection|mysqli?_connect|new mysqli|new PDO",
}
# Commands, and what stands between their options and the password.
_COMMANDS = {
    r"mysql(?:dump|admin)?": r"-p",
    r"curl": r"(?:-u|--user) [\"']?[\w.@-]{1,60}:",
    r"sshpass|docker login": r"-p ?",
    r"redis-cli": r"-a ",
    r"ConvertTo-SecureString": r"(?:-String )?(?=[\"'])",
}

DETECTORS = [
    *(
        matching(
            rf"(?:{call})\(",
            rf"(?:{call})\((?:{_ARGUMENT}){{{count}}}{_QUOTED}",
            "PASSWORD",
            _has_value,
        )
        for count, call in _CALLS.items()
    ),
    *(
        matching(
            rf"(?:{command}) +[-\"']",
            rf"\b(?:{command}) (?:[^\s|;]{{1,200}} ){{0,12}}?{option}[\"']?"
            r"(?P<value>[^\s\"'`;\\]{4,256})",
            "PASSWORD",
            _has_unlikely_word,
        )
        for command, option in _COMMANDS.items()
    ),
    matching(
        r"@(?:tcp|unix)\(",
        r"\w:(?P<value>[^\s\"'`:/]{4,256})@(?:tcp|unix)\(",
        "PASSWORD",
        _has_value,
    ),
    *assigned(
        ["pass(?:word|wd|phrase)?", "pwd", "_pw", "secret"], _MIN_CHARS, "PASSWORD", _is_password
    ),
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
