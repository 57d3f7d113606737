"""Email addresses, and names in author and copyright lines."""

import re
from collections.abc import Iterator

from stack2_assets.curation.redaction.spans import Detector, Span, Window, before, matching

_ACCENTED = r"[\xc3-\xc5][\x80-\xbf]"
_COMMON_DOMAINS = set(b"com org net edu gov mil".split())
_OTHER_DOMAINS = set(
    b"""int info biz name pro dev app xyz online site tech email cloud club shop store blog live
    space website digital software systems solutions network agency studio design media group
    company services team tools codes engineer ninja rocks works world zone social page host link
    aero coop museum asia cat eus berlin london tokyo wtf one top fun art run bank law health
    academy consulting global finance foundation institute science technology university""".split()
)
# Two-letter endings that are file types or attributes far more often than countries.
_NOT_COUNTRIES = set(b"js ts rb py md gz xz hs cs go db el vb kt ex pb h5 bz o so ko".split())
_NOT_A_PERSON = re.compile(rb"(?i)(git|hg|svn)$|.*\.(git|png|jpe?g|svg)$")
_PYTHON_OPERAND = re.compile(rb"[^\"'#<`]*([=(\[,+*-]|\breturn)\s*|\s*")


def _is_email(match: re.Match[bytes], window: Window) -> bool:
    local, ending, lead = match["local"], match["ending"].lower(), before(match, window)
    following = window.text[match.end() : match.end() + 2]
    is_country = len(ending) == 2 and ending not in _NOT_COUNTRIES
    if not (ending in _COMMON_DOMAINS or ending in _OTHER_DOMAINS or is_country):
        return False
    if _NOT_A_PERSON.match(local) or re.search(rb"//[^\s/@\"'<>]*$", lead) and b"://" in lead:
        return False  # a login in a URL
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
_ESCAPED_EMAIL = Detector(r"\w\\@[A-Za-z0-9-]+\.[A-Za-z]", _EMAIL.find)

_CREDIT = re.compile(
    rb"(?i:copyright(?:text:)?|@author|\bauthors?(?:\(s\))?[\"']?\s*:|__author__\s*=|\bauthor\s*="
    rb"|\b(?:written|created|contributed|maintained|signed-off|co-authored|reviewed)[ -]by:?"
    rb"|\bmaintainers?[\"']?\s*[:=])"
    rb"(?:[\s,:\"'\[=>-]|\([cC]\)|\xc2\xa9|&copy;|\d{2,4}|present|by\b|<a [^>]{0,200}>){0,40}"
)
_WORD = r"[^\W\d_](?:[^\W\d_]|['\u2019-](?=[^\W\d_]))*"
_NAME_PARTS = re.compile(rf"(?:[A-Z]\. ?|{_WORD} ?){{1,7}}")
_PARTICLES = set("van von de der den da del di du la le dos bin al ter y".split())
_NEXT_NAME = re.compile(r"\s*(?:<[^>]*>|\([^)]*\))?\s*(?:,? and |, | & )")
_COMPANY_SUFFIX = re.compile(r"(?i),? *(inc|ltd|llc|l\.l\.c|corp|co|gmbh|ag|ab|oy|s\.a|b\.v|plc)\b")
_NOT_NAMES = set(
    """the all this and or of a an your you by name names author authors holder holders owner
    owners notice notices license licence licensed rights reserved contributors contributor
    developers community project projects team group foundation software systems technologies
    technology inc ltd llc corp corporation company co gmbh limited university institute
    laboratory labs lab research consortium association committee international solutions
    services networks media studio studios open source free red hat google microsoft apple
    amazon facebook meta intel ibm oracle sun apache mozilla python linux intellij idea android
    xcode visual eclipse netbeans statement information year law act office agreement digital
    data web computer communications electronics semiconductor instruments devices enterprises
    games interactive consulting partners platforms engineering science sciences national
    center centre society alliance organization council board regents trustees department""".split()
)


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
        if window.syntax == "python" and re.search(rb"[:=]\s*$", credit[0]) and b"=" in credit[0]:
            continue  # no quote follows, so this is an expression
        line = window.text[position : min(window.end, position + 300)].decode(errors="ignore")
        while name := _leading_name(line):
            yield Span(position, position + len(name.encode()), "NAME")
            separator = _NEXT_NAME.match(line, len(name))
            if not separator:
                break
            position += len(line[: separator.end()].encode())
            line = line[separator.end() :]


_NAMES = Detector(
    r"(?i)copyright(text)?:? +[(\d\xc2&]|(?-i:Copyright [A-Z][a-z])|@author|author(s|\(s\)|__)?[\"']? *[:=]"
    r"|(written|created|contributed|maintained|signed-off|authored|reviewed)[ -]by:? +(?-i:[A-Z\xc3-\xc5])"
    r"|maintainers?[\"']? *[:=]",
    _find_names,
)

DETECTORS = [_EMAIL, _ESCAPED_EMAIL, _NAMES]
