"""Public IP addresses. Versions, OIDs and section numbers have the same shape, and must stay."""

import ipaddress
import re

from stack2_assets.curation import lists
from stack2_assets.curation.redaction.spans import Window, before, matching

_PUBLIC_DNS = {address.encode() for address in lists.load("public-dns-addresses")}
_NETWORK_WORD = re.compile(
    rb"(?i)(?<![a-z])(ips?|ipv4|ssh|ping|dns|peer|bind|allow|deny|curl|telnet|scp|inet)(?![a-z])"
    rb"|(?-i:[a-z]I[Pp](?![a-z]))|host|addr|server|gateway|proxy|connect|remote|forwarded|://$|@$"
)
_NUMBERING_WORD = re.compile(
    rb"(?i)version|release|(?<![a-z])(oid|ver|rev|sec|rfc|build|since|v)(?![a-z])|section|chapter"
    rb"|clause|\xc2\xa7|firmware|[<>=~!]=\s*$|[a-z]/$|[a-z][-_]$"
)
# Vector graphics run their numbers together, as in 7.6.34,11.41.54.11.
_AFTER_A_NUMBER = re.compile(rb"(?<![\d.])\.?\d+(\.\d+){0,2}[,-]$")
_SMALL_OCTET = 32


def is_public(value: bytes) -> bool:
    try:
        address = ipaddress.ip_address(value.decode())
    except ValueError:
        return False
    return address.is_global and not address.is_multicast and value not in _PUBLIC_DNS


def _is_ipv4(match: re.Match[bytes], window: Window) -> bool:
    value, lead = match["value"], before(match, window, 60)
    if not is_public(value) or _NUMBERING_WORD.search(lead[-30:]):
        return False
    if _AFTER_A_NUMBER.search(lead):
        return False
    octets = [int(octet) for octet in value.split(b".")]
    if octets[2:] == [0, 0] or octets == [1, 2, 3, 4]:
        return False  # a network, a version or everyone's example
    has_port = re.match(rb":\d{2,5}\b", window.text[match.end() : match.end() + 7])
    looks_numbered = octets[0] < 10 or sum(octet >= _SMALL_OCTET for octet in octets) < 2
    return not looks_numbered or bool(has_port or _NETWORK_WORD.search(lead))


def _is_ipv6(match: re.Match[bytes], _window: Window) -> bool:
    # Two groups, as in x[2000::2], are a slice or a prefix.
    return len(re.findall(rb"\w+", match["value"])) > 2 and is_public(match["value"])


DETECTORS = [
    matching(
        r"\d\.\d{1,3}\.\d{1,3}\.\d",
        r"(?:\\[nrt]|(?<![\w.]))(?P<value>\d{1,3}(?:\.\d{1,3}){3})(?!\w|\.\w|-[A-Za-z])",
        "IP",
        _is_ipv4,
    ),
    matching(
        r"[23][0-9a-fA-F]{3}:[0-9a-fA-F]{1,4}:[0-9a-fA-F]{0,4}:",
        r"(?<![\w:.])(?P<value>[23][0-9a-fA-F]{3}(?::[0-9a-fA-F]{0,4}){2,7})(?![\w:]|\.\w)",
        "IP",
        _is_ipv6,
    ),
]
