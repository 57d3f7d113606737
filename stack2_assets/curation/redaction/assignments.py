"""The ways in which code and configuration give a value to a name."""

import re
from collections.abc import Callable, Sequence

from stack2_assets.curation.redaction.spans import Detector, Window, before, matching

_TYPE = (
    r"(?:(?::? ?| As )(?:&(?:'static )?)?(?i:str|string|\[\]byte)\??|\[\d*\]"
    r"| \{ get;(?: (?:private )?(?:set|init);)? \})?"
)
# The last is the space in #define NAME "value".
_OPERATOR = r"(?:=>|:=|<-|[=!]==?|\)? ?(?:\|\||\?\?|\?:| or |\{)|[:=,(]|\" value=|(?<=[ \t]))"
# What must stand before the name for these operators to give it a value.
_LEADS = {
    # define("PASSWORD", "...") does. ["user", "password", "host"] does not.
    b",": rb"(?i)(define|put|set|add|env|header|property|get|default)\w*\(\s*[\"'][\w.-]*$",
    b"(": rb"(?i)(\b(set|with)\w*|\.|string(_view)? \w*)$",
    b"{": rb"(?i)(string(_view)? |fetch\([\"'])\w*$",
    **dict.fromkeys([b"||", b"??", b"?:", b"or"], rb"(?i)(env|config|settings|get)\S*$"),
    b"": rb"^\s*((#\s*define|ENV|set|setenv)\s+)?\w*$|\s--[\w-]*$",
}
_STRING_PREFIX = r"(?:[bru@L]|\[\]byte\(|String::from\(|new String\()?"
# What stands between a name and its value on a later line.
_CONTINUATIONS = [
    r"[\"']?\s{1,80}value: {1,4}",  # a variable in Kubernetes
    r"\" \{[^{}]{0,300}?\bdefault {0,20}= ",  # one in Terraform
    r"[\"'],\s{0,80}default ?= ?(?=[\"'])",  # a default for an environment variable
    r": [>|]-?\s{1,80}",  # a YAML block
    r"[\"']? ?[:=] ?[(\\]?\r?\n\s{0,80}(?=[\"'])",  # a wrapped line
]
_IN_EXPANSION = re.compile(rb"\$\{[\w.-]*$")
_MAX_BARE_CHARS = 2048


def _bare(min_chars: int) -> str:
    """A value without quotes. A bracket or comma at its end belongs to the code around it."""
    inner = r"[^\s\"'`;&\\(,}\])]"
    character = rf"(?:{inner}|[,}}\])](?={inner}))"
    too_long = rf"{inner}{{{_MAX_BARE_CHARS + 1}}}"  # a plain set finds that out much faster
    return rf"(?P<value>(?!=|{too_long}){character}{{{min_chars},{_MAX_BARE_CHARS}}}+)"


def _is_unlike_a_word(value: bytes) -> bool:
    """Prose goes on after an option's name, as in "the --password option"."""
    return not re.fullmatch(rb"[a-z.:-]+|[A-Z_]+", value)


def assigned(
    patterns: Sequence[str], min_chars: int, kind: str, accept: Callable[[bytes, bytes], bool]
) -> list[Detector]:
    """Detectors for values whose name ends in one of these patterns and which pass `accept`."""
    # The name's start is found by looking back, since a pattern that opens with \w* is quadratic.
    # Opening with a set of first letters lets `re` skip through a long line.
    endings, firsts = "|".join(patterns), "".join(sorted({each[0] for each in patterns}))
    rests = "|".join(f"(?<={each[0]}){each[1:]}" for each in patterns)
    name = rf"(?P<name>[{firsts}{firsts.upper()}](?i:{rests})(?:_?\d)?)"
    joint = (
        rf"\\?[\"']?\]?{_TYPE}[ \t]{{0,40}}(?P<operator>{_OPERATOR})[ \t]{{0,40}}{_STRING_PREFIX}"
    )

    def check(match: re.Match[bytes], window: Window) -> bool:
        stem = re.search(rb"[\w.$-]*$", before(match, window, 40))
        return accept((stem[0] if stem else b"") + match["name"], match["value"])

    def check_quoted(match: re.Match[bytes], window: Window) -> bool:
        lead = before(match, window, 200)
        if not re.search(_LEADS.get(match["operator"].strip(b") "), b""), lead):
            return False
        # In "password=" + value + ";" the quote ends a string. Replacing would break the code.
        closes_name = match.string[match.end("name") : match.end("name") + 1] == match["quote"]
        inside = (lead.count(match["quote"]) - lead.count(b"\\" + match["quote"]) + closes_name) % 2
        is_escaped = bool(match["escape"])
        return (not inside or is_escaped or match["operator"].startswith(b'"')) and check(
            match, window
        )

    def check_bare(match: re.Match[bytes], window: Window) -> bool:
        lead = before(match, window, 200)
        if _IN_EXPANSION.search(lead):
            return False  # an expansion, of which only the default is a value
        if window.syntax == "config":
            return check(match, window)
        # In code, only inside a string: a URL's query, a connection string or a command line.
        in_string = lead.count(b'"') % 2 or lead.count(b"'") % 2
        follows_separator = re.search(rb"(?:[;?&]|; |--)[\w.-]*$", lead)
        return bool(in_string and follows_separator and match["operator"] == b"=") and check(
            match, window
        )

    def check_default(match: re.Match[bytes], window: Window) -> bool:
        return bool(_IN_EXPANSION.search(before(match, window))) and check(match, window)

    def check_continued(match: re.Match[bytes], window: Window) -> bool:
        return bool(match["quote"] or window.syntax == "config") and check(match, window)

    ending = rf"(?i)(?:{endings})_?\d?"
    word, bold = rf"[^\s\"'`(]{{{min_chars}}}", r"(?:\*\*)?"
    length = f"{{{min_chars},{_MAX_BARE_CHARS}}}"
    return [
        matching(
            rf"{ending}[^\n]{{0,60}}?[\"'`][^\s\"'`]{{{min_chars}}}",
            rf"{name}{joint}(?P<escape>\\?)(?P<quote>[\"'`])"
            rf"(?P<value>(?:(?!(?P=escape)(?P=quote))(?:[^\\\n]|\\.)){{{min_chars},2048}}+)(?P=escape)(?P=quote)",
            kind,
            check_quoted,
        ),
        matching(
            rf"{ending}{bold}[ \t]*[:=]{bold}[ \t]*{word}",
            rf"{name}{bold}[ \t]{{0,40}}(?P<operator>[:=]){bold}[ \t]{{0,40}}{_bare(min_chars)}"
            r"(?=,?[ \t\r]*$|[;&\"'\\]| ?[}\]]|, \w+[:=]|[ \t]+[#\\-])",
            kind,
            check_bare,
        ),
        matching(
            rf"(?i)(?:ENV |--)[\w-]*(?:{endings}) {word}",
            rf"(?:^ENV |\s--)[\w-]{{0,40}}?{name} {_bare(min_chars)}(?![^\s\"';&])",
            kind,
            lambda match, _: (
                _is_unlike_a_word(match["value"]) and accept(match["name"], match["value"])
            ),
        ),
        matching(
            rf"{ending}:{word}",
            rf"{name}:[-=]?+(?![+?]|\d+:)(?P<value>[^\s\"'`${{}}]{length}+)\}}",
            kind,
            check_default,
        ),
        matching(
            rf"{ending}(?:\" \{{|: [>|]|[\"'], ?default|(?:[\"'],|[\"']? ?[:=] ?[(\\]?)\r?\n)"
            rf"|name: [\w\"'.-]*(?:{endings})",
            rf"{name}(?:{'|'.join(_CONTINUATIONS)})(?P<quote>[\"']?)"
            rf"(?P<value>[^\s\"'\\]{length}+)(?P=quote)(?=[,;)]{{0,2}}[ \t\r]*$)",
            kind,
            check_continued,
            beyond_line=1_024,
        ),
        matching(
            rf"{ending}\"?>[^\s<]{{{min_chars}}}",
            rf"{name}\"?>(?P<value>[^\s<]{{{min_chars},2048}}+)</",
            kind,
            check,
        ),
    ]
