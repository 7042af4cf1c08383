"""Secrets known by their shape: provider tokens, private keys, credentials in URLs, numbers and seed words.

Every unbounded repeat either consumes what it scans or stops at the next place a match could start.
"""

import re
import string
from collections.abc import Iterator
from functools import cache
from itertools import groupby, pairwise

from afterword_streams.intake.redaction.spans import Span

_TOKEN_CHARACTERS = string.ascii_letters + string.digits + "_-+/"
# Translating bytes and looking for a substring is many times cheaper than any regular expression.
_TOKEN_MASK = bytes(ord("x" if chr(byte) in _TOKEN_CHARACTERS else " ") for byte in range(256))
_DIGIT_MASK = bytes(ord("0" if chr(byte) in string.digits else " ") for byte in range(256))
_SHORTEST_TOKEN = b"x" * 16

_PROVIDER_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b
      | (?:AIza|GOCSPX-|ya29\.|AGE-SECRET-KEY-1|ATATT3|pypi-AgE|github_pat_)[\w-]{20,}+(?:[.=][\w-]{8,}+)*+
      | (?:[sr]k_(?:live|test)_|whsec_|gh[pousr]_)\w{12,}+
      | (?:xox[abeprs]|xapp)-\d[\w-]{9,}+
      | gl(?:pat|rt|dt|ptt)-[\w-]{16,}+(?:\.\w{2}\.\w++)?
      | (?:hf_|npm_|gsk_|r8_|xai-|pplx-|key-|dapi|shp(?:at|ss|ca|pa)_|do[opr]_v1_|lin_api_|ntn_|sbp_)
        [A-Za-z0-9]{30,}+
      | SK[0-9a-f]{32}\b
      | SG\.[\w-]{16,64}+\.[\w-]{16,}+
      | (?<![_-])eyJ[\w-]{8,}+\.[\w-]{2,}+(?:\.[\w-]*+){0,3}(?<!\.)
      | (?<![_-])[MNO][\w-]{23,27}+\.[\w-]{6}\.[\w-]{27,}+
      | (?P<if_random>(?:sk[-_]|hv[sb]\.|dckr_pat_|nvapi-|tvly-|pcsk_|lsv2_|sq0(?:atp|csp)-)[\w-]{13,}+)
    )
    | (?<!\d)\d{8,10}:AA[\w-]{30,}+
    | (?:(?<=hooks\.slack\.com/services/)|(?<=discord\.com/api/webhooks/))[\w/-]{20,}+
    """,
    re.VERBOSE | re.ASCII,
)
_RANDOM_PART = re.compile(r"[0-9A-Z][A-Za-z0-9]{5}|[a-z]{20}|([a-z][0-9].*?){2}")
_LONG_RUN = re.compile(r"[A-Za-z0-9_+/-]{20,}+={0,2}")
_KEY_WORD = re.compile(
    r"(?:key|token|secret|credential|password|bearer|\bauth|\bapi|clave|clé|schlüssel|chave)s?(?![a-z])"
    r"|ключ|токен|密钥|令牌|キー|トークン|토큰"
)
_NOT_SECRET = re.compile(
    r"(?:public|primary|foreign|idempotency|partition|cache|page|ssh)[ _-]?(?:key|token)"
    r"|\b(?:commit|sha\d*|hash|checksum|digest|revision|order|tracking|ticket|id|ssh-\w+)\b|_id\b"
)
_OTHER_SUBJECT = re.compile(r'[.!?]\s|",\s*"|://|\n[^\n]*[:=]')
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_KEY_WORD_REACH = 48

_KEY_BEGIN = re.compile(r"-{0,5} ?BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)? ?-{0,5}")
_KEY_END = re.compile(r"END [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?(?: ?-{1,5})?")
_KEY_BODY = re.compile(
    r"""(?:(?:\s|\\++[nr])*+(?:
        (?:Proc-Type|DEK-Info|Version|Comment):[^\n\\"]*+
      | (?:[A-Za-z0-9+/=]|\\/){16,}+
      | [A-Za-z0-9+/=]++(?=[\r\n"\\]|\.\.\.|…|\Z)
    ))*+""",
    re.VERBOSE,
)
_KEY_TAIL = re.compile(r"(?<![\w+/=])(?:[A-Za-z0-9+/=]{16,}+\s++)++(?:[A-Za-z0-9+/=]{1,15}+\s++)?-*+")

_URL_USER = re.compile(r'://(?P<user>[^\s:/"\\?#]*+)(?::(?!\d{1,5}[/?#])(?P<rest>(?:(?!://)[^\s"\\])*+))?')
_AUTHORITY_END = re.compile(r"@(?:[^@/?,.:]*+[.:][^@/?,]*+[/?,]|[^@]*+\Z)")

_DIGIT_GROUPS = re.compile(r"[0-9]{4,}+(?:(?:[\u00a0\u202f–-]| {1,2}| - )[0-9]++)*+")
_DIGITS = re.compile(r"[0-9]+")
_CARD_LAYOUTS = (
    *((4, 4, 4, 4), (4, 4, 4, 4, 3), (4, 6, 5), (4, 6, 4), (4, 4, 4, 3)),
    *((14,), (15,), (16,), (19,), (13,)),
)
_ISSUED = re.compile(
    r"""4\d{12}(?:\d{3}){0,2}                               # Visa
      | (?:5[0-8]|2[2-7]|35|6[0-57])\d{14}                  # Mastercard, Maestro, Mir, JCB, Discover, RuPay
      | 62\d{17}                                            # UnionPay
      | 3[47]\d{13}                                         # American Express
      | 3(?:0[0-5]|[68]\d)\d{11}                            # Diners Club
    """,
    re.VERBOSE,
)
_OTHER_NUMBER = re.compile(
    r"(?:\b(?:order|tracking|invoice|imei|isbn|ean|serial|ticket|booking)"
    r"(?:\W{0,2}(?:number|no|id|is|was)\b){0,2}\W{0,4}|\d\.|\+|[0-9a-f]{4}-|[a-z]{2}\d\d )\Z"
)
_AFTER_CARD = re.compile(
    r"[ ,|;]{1,3}(?:exp\w{0,7}[.: ]{1,2})?\d\d[/|]\d\d(?:\d\d)?[ ,|;]{1,3}(\d{3,4})\b", re.IGNORECASE
)
_IBAN = re.compile(r"\b[A-Za-z]{2}\d\d(?: ?[A-Za-z0-9]{4}){2,7}(?: ?[A-Za-z0-9]{1,4})?\b", re.ASCII)
_LETTER_MASK = bytes(
    ord(chr(byte).lower() if chr(byte) in string.ascii_letters else " ") for byte in range(256)
)
_LETTERS = re.compile(rb"[a-z]+")
_SHORTEST_SEED = 12
_FEWEST_DIFFERENT_SEED_WORDS = 9


def shaped_secrets(text: str) -> list[Span]:
    raw = text.encode("ascii", "replace")
    spans: list[Span] = []
    if raw.translate(_TOKEN_MASK).find(_SHORTEST_TOKEN) >= 0:
        spans += _provider_tokens(text)
        spans += _random_strings(text)
    digits = raw.translate(_DIGIT_MASK).count(b"0")
    if digits >= 13:
        spans += _cards(text)
    if digits >= 10:
        spans += _bank_accounts(text)
    if _may_hold_seed(text):
        spans += _seed_words(raw.translate(_LETTER_MASK))
    if "V" in text and "PRIVATE KEY" in text:
        spans += _private_keys(text)
    if "@" in text:
        spans += _url_credentials(text)
    return spans


def looks_random(word: str) -> bool:
    """Whether letters, capitals and digits alternate more often than they do in names and paths."""
    kinds = ["0" if c.isdigit() else "A" if c.isupper() else "a" if c.islower() else "-" for c in word[:128]]
    changes = sum(a != b and "-" not in (a, b) and a + b != "Aa" for a, b in pairwise(kinds))
    return changes >= max(4, len(kinds) / (8 if "0" in kinds else 5.5))


def _provider_tokens(text: str) -> Iterator[Span]:
    for token in _PROVIDER_TOKEN.finditer(text):
        if not token["if_random"] or _RANDOM_PART.search(token[0][:200]):
            yield token.span()


def _random_strings(text: str) -> Iterator[Span]:
    for run in _LONG_RUN.finditer(text):
        before = text[max(0, run.start() - _KEY_WORD_REACH) : run.start()].lower()
        before = _OTHER_SUBJECT.split(before)[-1]
        after = text[run.end() : run.end() + 24].lower()
        named = _KEY_WORD.search(before) or (after.startswith((" is ", " as ")) and _KEY_WORD.search(after))
        if not named or _NOT_SECRET.search(before) or run[0].startswith("//"):
            continue
        if "api key" in before[-16:] if _UUID.fullmatch(run[0]) else looks_random(run[0]):
            yield run.span()


def _private_keys(text: str) -> Iterator[Span]:
    """Each block from its header to its footer, or as much of its body as is left when one is cut off."""
    for begin in _KEY_BEGIN.finditer(text):
        following = _KEY_BEGIN.search(text, begin.end())
        limit = following.start() if following else len(text)
        end = _KEY_END.search(text, begin.end(), limit) or _KEY_BODY.match(text, begin.end(), limit)
        if end and end[0]:
            yield begin.start(), end.end()
    for tail in _KEY_TAIL.finditer(text):
        if end := _KEY_END.match(text, tail.end()):
            yield tail.start(), end.end()


def _url_credentials(text: str) -> Iterator[Span]:
    for url in _URL_USER.finditer(text):
        user, at, _ = url["user"].partition("@")
        if (host := _AUTHORITY_END.search(url["rest"] or "")) and host.start():
            yield url.start("rest"), url.start("rest") + host.start()
        elif at and len(user) >= 16 and looks_random(user):
            yield url.start("user"), url.start("user") + len(user)


def _bank_accounts(text: str) -> Iterator[Span]:
    """The word after an IBAN can look like one more group, so the longest start that is valid counts."""
    for found in _IBAN.finditer(text):
        from stdnum import iban

        groups = found[0].split(" ")
        starts = (" ".join(groups[:count]) for count in range(len(groups), 0, -1))
        if number := next((each for each in starts if iban.is_valid(each, check_country=False)), ""):
            yield found.start(), found.start() + len(number)


def _may_hold_seed(text: str) -> bool:
    """Looking up every word of every turn would double the cost of redaction, so prose must name a wallet's words."""
    if "I " in text or " the " in text or " to " in text or " you " in text:
        return any(map(text.lower().__contains__, ("wallet", "seed", "recover", "phrase", "words")))
    return len(text) >= 4 * _SHORTEST_SEED - 1


@cache
def _seed_vocabulary() -> frozenset[bytes]:
    from mnemonic import Mnemonic

    return frozenset(word.encode() for word in Mnemonic("english").wordlist)


def _seed_words(letters: bytes) -> Iterator[Span]:
    """A wallet's recovery words. They come from a list that has no "the" or "is", so prose makes no such run."""
    vocabulary = _seed_vocabulary()
    if len(vocabulary.intersection(letters.split())) < _FEWEST_DIFFERENT_SEED_WORDS:
        return
    for listed, words in groupby(_LETTERS.finditer(letters), lambda word: word[0] in vocabulary):
        if listed and len(run := list(words)) >= _SHORTEST_SEED:
            yield run[0].start(), run[-1].end()


def _cards(text: str) -> Iterator[Span]:
    for run in _DIGIT_GROUPS.finditer(text):
        if len(run[0]) < 13 or _is_other_number(text, run):
            continue
        groups = list(_DIGITS.finditer(text, *run.span()))
        sizes = tuple(len(group[0]) for group in groups)
        first = 1 if sizes[0] == 4 and run[0].startswith("20") else 0  # No issuer has 20: it is a year.
        while count := _card_groups(groups, sizes, first):
            end = groups[first + count - 1].end()
            yield groups[first].start(), end
            if code := _AFTER_CARD.match(text, end):
                yield code.span(1)
            first += count


def _is_other_number(text: str, run: re.Match[str]) -> bool:
    before = text[max(0, run.start() - 32) : run.start()].lower()
    edges = before[-1:] + text[run.end() : run.end() + 1]
    if any(word in before for word in ("card", "visa", "amex")):
        return False
    return any(c.isascii() and c.isalpha() for c in edges) or bool(_OTHER_NUMBER.search(before))


def _card_groups(groups: list[re.Match[str]], sizes: tuple[int, ...], first: int) -> int:
    """How many groups from `first` on make up a card number, or 0."""
    found = 0
    for layout in _CARD_LAYOUTS:
        if sizes[first : first + len(layout)] == layout:
            number = "".join(group[0] for group in groups[first : first + len(layout)])
            if _ISSUED.fullmatch(number) and _passes_luhn(number):
                found = max(found, len(layout))
    return found


def _passes_luhn(number: str) -> bool:
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in number[-2::-2])
    return (doubled + sum(map(int, number[::-2]))) % 10 == 0
