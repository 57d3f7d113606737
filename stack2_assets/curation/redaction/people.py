"""Email addresses, and names in author and copyright lines."""

import re
from collections.abc import Iterator

from stack2_assets.curation import lists
from stack2_assets.curation.redaction.spans import Detector, Span, Window, before, matching

_ACCENTED = r"[\xc3-\xc5][\x80-\xbf]"
_COMMON_DOMAINS = {b"com", b"org", b"net", b"edu", b"gov", b"mil"}
_OTHER_DOMAINS = {ending.encode() for ending in lists.load("email-domain-endings")}
# Any two letters pass for a country, but these are far more often a file type.
_FILE_TYPE = re.compile(rb"js|ts|rb|py|md|gz|xz|hs|cs|go|db|el|vb|kt|ex|pb|bz|so|ko")
_NOT_A_PERSON = re.compile(rb"(?i)(\w+\+)?(git|hg|svn)$|.*\.(git|png|jpe?g|svg)$")
_PYTHON_OPERAND = re.compile(rb"[^\"'#<`]*([=(\[,+*-]|\breturn)\s*|\s*")


def _is_code(local: bytes, ending: bytes, lead: bytes, syntax: str) -> bool:
    """Kotlin's this@Outer.name, Perl's $user@host.name, Oracle's links and Python's x@model.net."""
    if syntax == "python":
        return ending == b"net" and bool(re.fullmatch(rb"[^\"'#<`]*([=(]|\breturn)\s*", lead))
    is_link = ending not in _COMMON_DOMAINS and re.search(rb"\b(FROM|JOIN|INTO) +$", lead)
    return bool(local in (b"this", b"super") or lead.endswith(b"$") or is_link)


def _is_email(match: re.Match[bytes], window: Window) -> bool:
    local, ending, lead = match["local"], match["ending"].lower(), before(match, window)
    following = window.text[match.end() : match.end() + 2]
    is_country = len(ending) == 2 and not _FILE_TYPE.fullmatch(ending)
    if not (ending in _COMMON_DOMAINS or ending in _OTHER_DOMAINS or is_country):
        return False
    if _NOT_A_PERSON.match(local) or (re.search(rb"//[^\s/@\"'<>]*$", lead) and b"://" in lead):
        return False  # a login in a URL
    if window.syntax != "config" and _is_code(local, ending, lead, window.syntax):
        return False
    if ending in _COMMON_DOMAINS:
        return True
    if following[:1] in (b"(", b"[", b"/", b"-") or re.match(rb"\.\w|:[\w/~]", following):
        return False  # a call, a path, or a host to log in to
    # In Python, @ between names multiplies matrices.
    return not (window.syntax == "python" and _PYTHON_OPERAND.fullmatch(lead))


_EMAIL = matching(
    r"[\w+\x80-\xff]@[A-Za-z0-9][A-Za-z0-9-]*\.[A-Za-z0-9]",
    # An escape such as \n may stand right before the address, and Perl writes \@.
    r"(?:\\[nrt]|%3[cC]|\\u003[cC]|(?<![\w.%+\\-])[.%+-]{0,8})"
    rf"(?P<value>(?P<local>(?:\w|{_ACCENTED})(?:[\w.%+-]|{_ACCENTED}){{0,63}}+)\\?@"
    r"(?:[A-Za-z0-9][A-Za-z0-9-]{0,62}\.){1,8}(?P<ending>[A-Za-z]{2,12}))(?![\w@])",
    "EMAIL",
    _is_email,
)
_EMAIL_IN_URL = matching(
    r"\w%40[A-Za-z0-9-]+\.[a-z]",
    r"=(?P<value>(?:[\w.+-]|%2B){1,64}%40(?:[A-Za-z0-9-]{1,63}\.){1,8}[a-z]{2,12})(?![\w%])",
    "EMAIL",
)
_ESCAPED_EMAIL = Detector(r"\w\\@[A-Za-z0-9-]+\.[A-Za-z]", _EMAIL.find)

_CREDIT = re.compile(
    rb"(?i:copyright(?:text:)?|@author|\bauthors?(?:\(s\))?[\"']?\s*:|__author__\s*=|\bauthor\s*="
    rb"|\b(?:written|created|contributed|maintained|signed-off|co-authored|reviewed)[ -]by:?"
    rb"|\bmaintainers?[\"']?\s*[:=])"
    rb"(?:[\s,:\"'\[=>-]|\([cC]\)|\xc2\xa9|&copy;|\d{2,4}|present|by\b|<a [^>]{0,200}>){0,40}"
)
_WORD = r"[^\W\d_](?:[^\W\d_]|['\u2019-](?=[^\W\d_]))*"
_NAME_PARTS = re.compile(rf"(?:[A-Z]\. ?|{_WORD} ?){{1,7}}")
_PARTICLES = {"van", "von", "de", "der", "den", "da", "del", "di", "du", "la", "le", "dos", "bin"}
_NEXT_NAME = re.compile(r"\s*(?:<[^>]*>|\([^)]*\))?\s*(?:,? and |, | & )")
_COMPANY_SUFFIX = re.compile(r"(?i),? *(inc|ltd|llc|l\.l\.c|corp|co|gmbh|ag|ab|oy|s\.a|b\.v|plc)\b")
_NOT_NAMES = set(lists.load("words-not-in-names"))


def _leading_name(line: str) -> str:
    """The name of a person with which the line starts, or nothing."""
    run = _NAME_PARTS.match(line)
    words: list[str] = []
    for word in run[0].split(" ") if run else []:
        if not (word[:1].isupper() or (words and word in _PARTICLES)) or word == "All":
            break
        words.append(word)
    while words and words[-1] in _PARTICLES:
        words.pop()
    name = " ".join(words)
    is_person = 2 <= len(words) <= 5 and not any(word.lower() in _NOT_NAMES for word in words)
    return (
        name
        if is_person and not name.isupper() and not _COMPANY_SUFFIX.match(line, len(name))
        else ""
    )


def _find_names(window: Window) -> Iterator[Span]:
    for credit in _CREDIT.finditer(window.text, window.start, window.end):
        position = credit.end()
        line = window.text[position : min(window.end, position + 300)].decode(errors="ignore")
        while name := _leading_name(line):
            yield Span(position, position + len(name.encode()), "NAME")
            separator = _NEXT_NAME.match(line, len(name))
            if not separator:
                break
            position += len(line[: separator.end()].encode())
            line = line[separator.end() :]


_NAMES = Detector(
    r"(?i)copyright(text)?:? +[(\d\xc2&]|(?-i:Copyright [A-Z][a-z])"
    r"|@author|author(s|\(s\)|__)?[\"']? *[:=]"
    r"|(written|created|contributed|maintained|signed-off|authored|reviewed)[ -]by:? +"
    r"(?-i:[A-Z\xc3-\xc5])"
    r"|maintainers?[\"']? *[:=]",
    _find_names,
)

DETECTORS = [_EMAIL, _ESCAPED_EMAIL, _EMAIL_IN_URL, _NAMES]
