"""Text from a log, made safe to show in any chat app or mail.

Escaping would not do: Discord and Mattermost render Markdown in what Apprise sends them as plain text, and no escape
stops a link. So no character that could mean something is left.
"""

import re
import unicodedata
from ipaddress import ip_address, ip_network

_HARMLESS = " ,;'()%.:/_-"
_PRIVATE = [ip_network(block) for block in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")]
_WORD = re.compile(r"[^ ,;()]+")
_NUMBER_OR_TIME = re.compile(r"\d+\.\d+%?|\d\d:\d\d(:\d\d)?")
_PORT = re.compile(r":\d+$")
# Only inside a word: before a parenthesis, the brackets would make a Markdown link.
_JOINT = re.compile(r"[.:](?=.*[^.:])")
# An underscore at a word's edge starts emphasis, and a leading slash is a command to Telegram's bots.
_LOOSE_MARK = re.compile(r"(?<![^\W_])_|_(?![^\W_])|^/")


def defanged(text: str) -> str:
    """Such as 'example[.]com' and '%40everyone'. Numbers and private addresses stay as they are."""
    return _WORD.sub(_defanged_word, "".join(char if _is_harmless(char) else _encoded(char) for char in text))


def _is_harmless(char: str) -> bool:
    return char.isalnum() or char in _HARMLESS or unicodedata.category(char) == "Pd"


def _encoded(char: str) -> str:
    return "".join(f"%{byte:02X}" for byte in char.encode(errors="surrogatepass"))


def _defanged_word(match: re.Match[str]) -> str:
    word = match[0]
    bare = word.rstrip(".:")
    if _NUMBER_OR_TIME.fullmatch(bare) or _is_private(bare) or _is_private(_PORT.sub("", bare)):
        return word
    return _JOINT.sub(r"[\g<0>]", _LOOSE_MARK.sub(lambda mark: _encoded(mark[0]), word))


def _is_private(word: str) -> bool:
    if "%" in word:  # The zone of an IPv6 address can be any text.
        return False
    try:
        address = ip_address(word)
    except ValueError:
        return False
    return any(address in network for network in _PRIVATE)
