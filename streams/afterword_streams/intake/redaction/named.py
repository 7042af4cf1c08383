"""Secrets known by what they are called: assignments, headers, and passwords and PINs said in prose.

Patterns read a lower-case copy of the same length, and start at a cue that a substring search found.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from afterword_streams.intake.redaction.shaped import looks_random
from afterword_streams.intake.redaction.spans import REDACTED, Span
from afterword_streams.intake.redaction.words import ORDINARY_WORDS, describes

_BY_FREQUENCY = " etaoinsrhldumfgywcpbvk"

_QUOTED = re.compile(
    r"""\"((?:[^"\\\n]|\\.){0,4096}+)(?:"|\\?$)|'([^'\n]{0,256}+)'|`([^`\n]{0,256}+)`|\*\*([^*\n]{1,256}+)\*\*
      | [“„«‘「]\ ?([^“„«‘「”»’」\n]{0,256}+)[”“»’」]""",
    re.VERBOSE | re.MULTILINE,
)
_BARE = re.compile(r"""(?:[^\s"\\\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]|\\(?![nrtu"\\/]))++""")
_NEXT_FIELD = re.compile(r"[&;,][\w ]{1,32}=|['`](?:[,;)}\]]|$)")
_PLACEHOLDER = re.compile(
    r"[*x•.…_-]*|[|>][+-]?|\$[A-Z_]+|\$[{(].*|\{.*|<[\w -]*>?|%\(?\w*\)?s|(?i:your[_-].*)|https?://.*"
    r"|[\w.]+\((?:\)?|['\"].*|[a-z_.]+[),]*)|(?:os|self|process|settings|config|env|request|req|args|user)\..+"
)
_CLAUSE_END = re.compile(
    r"""[ \t]*+(?:[^\w\s\\]|[\r\n]|\\[nr"]|\Z
      | (?:and|but|so|or|btw|lol|haha|please|ok|thanks|if|now|for|by|because|which|i|can|could|do|don)\b)""",
    re.VERBOSE,
)
_LINE_END = re.compile(r"""[ \t]*+(?:[\r\n",;}#]|\\[nr"]|\Z)""")
_PHRASE = re.compile(r"[^\W_]++(?:[ -][^\W_]++){2,23}+")
_BLOCK_SCALAR = re.compile(r"[|>][+-]?\r?\n( ++)(\S[^\n]*+(?:\n\1[^\n]*+)*+)")

_ASSIGNED = re.compile(
    r"""(?:[_-]?(?:\d|base|prod|dev|value))?["'`*\]]{0,2} {0,16}(:=|=>|=(?!=)|[:：>])[ \t]{0,16}"""
)
_FLAG = re.compile(r"--[a-z-]*\Z")
_SECRET_KIND = re.compile(
    r"(?:api|access|secret|private|license|licence|encryption|signing|master|account|auth|app|client|session"
    r"|subscription|admin|service|role)[ _.-]?\Z"
)
_PUBLIC_KIND = re.compile(
    r"(?:public|pub|primary|foreign|sort|partition|cache|idempotency|page|next|eos|bos|pad|routing)[ _.-]?\Z"
)
_VERB = (
    r"(?:['’]s|\b(?:is|was|are|be|to|es|era|est|c['’]est|ist|lautet|war|é|è|это|adalah|to jest|är)\b"
    r"|[:=：是为為は는은]|है| [-–—](?= ))"
)
_FILLER = r"(?:now|still|just|actually|currently|simply|always|set to|changed to|reset to|jetzt|ahora)"
_OWNER = (
    r"(?: (?:for|to|on|of|at|i|we|de|del|du|da|do|für|fürs|vom|zum|para|per|pour|van|от|для|wi-?fi)"
    r"(?: [\w'’@-]{1,40}+(?:\.\w{1,20}+){0,3}){0,4}?)?"
)
_SAID = re.compile(
    rf"(?: (?:number|code))?{_OWNER}(?: will| has been| should)?(?:\? it)? ?(?: (?:changed|reset|set) )?"
    rf"{_VERB}(?: {_FILLER}\b){{0,2}}(?: ?[:：,])?\s{{0,4}}"
)
_SAID_FIRST = re.compile(r"""([^\s"\\]{4,64}) (?:is|as) (?:my|the|our) (?:[\w-]{1,16} )?\Z""")
_ADJACENT = re.compile(r"(?: (?:number|code))?[ #]{1,2}|(?<=[^\x00-\u2fff])")
_CHANGED = re.compile(r"\b(?:chang|set|reset|updat)")
_CODE = re.compile(
    r"""["'`“*]{0,2}(\d(?:[ -]?\d){2,11})(?![0-9a-z%/]|[.,:-]\d| (?:digit|char|year|day|time))"""
)
_NOT_A_PIN = re.compile(r"(?:gpio|led|bowling|rolling|enamel|lapel|postal|map|output|input)[ _]?\Z")
_MEASURE = re.compile(
    r"\d{1,3}(?:[+%]|-\w+|st|nd|rd|th)?|\d+-\d+-\d+|2fa|(?:sha|aes|md|utf|base|argon)-?\d+\w{0,2}"
)
_SCHEME = re.compile(r"(?:bearer|basic|token|digest|apikey|bot) +")
_CREDENTIAL = re.compile(r"[\w.~+/-]{4,}+=*+(?<!\.)", re.ASCII)
_HEADER_VALUE = re.compile(r"""[\w.-]{1,64}=[^\r\n"'\\]++""")
_COMMAND_LINE = re.compile(
    r"""curl\b[^\n]{0,200}? (?:-u ?|--user[ =])["']?[^\s:]{1,64}:([^\s"'\\]++)"""
    r"""|(?:mysql\w{0,5}\b[^\n]{0,200}? -p|sshpass -p ?)["']?([^\s"'\\]++)"""
)
_WAYS_IN = (
    *("login", "log-in", "log in", "logs in", "logged in", "logging in", "log on", "logon"),
    *("sign in", "sign-in", "signed in", "signing in", "unlock", "wifi", "wi-fi"),
)
_OF_A_NETWORK = re.compile(r"(?:wi-?fi|wlan|wpa\d?|wireless|network|hotspot|router)(?: security)?[ -]\Z")
_REST_OF_SENTENCE = re.compile(r"(?:[^\n.!?]|[.!?](?=\S)){0,120}+!?")
_PASSWORD_SHAPE = re.compile(
    r"(?=.*[a-z]{3})(?=.*\d)(?=.*[A-Z!#$%&*@])(?!.*@\w+\.)(?![A-Za-z]+\d$)[\w!#$%&*@+-]{8,64}"
)
_ANSWER = re.compile(
    r"""(?:[^\n.]{0,100}?\banswer)?(?: ?\([^)\n]{0,80}\)| (?:to|for|on|at|with) [^\n.:]{1,80}?)?"""
    r"""(?: is| was|['’]s| ?[:=]| -)[ :]{0,3}(?:\\?"|“)?"""
    r"""((?!answer)[^\s.,;!?"\\][^\n.,;!?"”\\]{0,80}?)(?=[\n.,;!?"”\\]| (?:and|but|so) |\Z)"""
)
_IDENTITY = re.compile(r"[A-Za-z]{0,3} ?\d[\dA-Z]*+(?:[ ./-]\d[\dA-Z]*+){0,5}(?: ?[A-Z]\b(?! [a-z]))?")


class _Value(NamedTuple):
    text: str
    span: Span
    quoted: bool


def named_secrets(text: str) -> list[Span]:
    # İ is the one letter whose lower case is longer than itself.
    lower = text.replace("İ", "i").lower()
    if not (_ANY_ASCII_CUE if lower.isascii() else _ANY_CUE).search(lower):
        return []
    return [span for cue in _RULES if cue in lower for span in _secrets_at_cue(text, lower, cue)]


def _secrets_at_cue(text: str, lower: str, cue: str) -> Iterator[Span]:
    pattern, read_value = _RULES[cue]
    position = 0
    while name := pattern.search(lower, position):
        position = name.end()
        if span := read_value(text, name):
            yield span
            position = max(position, span[1])


def _before(name: re.Match[str]) -> str:
    return name.string[max(0, name.start() - 24) : name.start()]


def _value(text: str, start: int) -> _Value | None:
    """The value at `start`, unless it only stands in for a secret."""
    if quoted := _QUOTED.match(text, start):
        span = quoted.span(quoted.lastindex or 0)
    elif bare := _BARE.match(text, start, start + 256):
        field = _NEXT_FIELD.search(bare[0])
        word = bare[0][: field.start()] if field else bare[0]
        if len(word) == 256 and (whole := _BARE.match(text, start)):
            return _Value(whole[0], whole.span(), True)
        if _PLACEHOLDER.fullmatch(word):
            return None
        span = start, start + len(word.rstrip(".,;:?)}]'`"))
    else:
        return None
    value = text[slice(*span)]
    if value.lstrip("'`").startswith(REDACTED[:-1]) or _PLACEHOLDER.fullmatch(value[:256]):
        return None
    # In raw JSON, the quote after "my password is " closes the string and opens nothing.
    if quoted and value.startswith((",", ":", "}", "]")) and not value.strip(",:}]{[ "):
        return None
    return _Value(value, span, bool(quoted))


def _is_no_word(value: str) -> bool:
    """Whether a value has digits, symbols or capitals where a word would not."""
    if len(value) < 4 or _MEASURE.fullmatch(value.lower()):
        return False
    letters = re.sub(r"[-'’/(*—–.,!]", "", value)
    return bool(letters) and not (letters.isalpha() and (letters[1:].islower() or _has_one_case(value)))


def _has_one_case(value: str) -> bool:
    return value.upper() == value or value.istitle()


def _is_ordinary(value: str) -> bool:
    """Whether a word may be part of a sentence. Nearly all that are this short are grammar."""
    return len(value) < 4 or describes(value)


def _assigned(text: str, name: re.Match[str], *, any_value: bool) -> Span | None:
    """The value after `name=`, `"name":`, `<name>` or `--name`."""
    sign = _ASSIGNED.match(name.string, name.end())
    if not sign:
        flag = text.startswith(" ", name.end()) and _FLAG.search(_before(name))
        found = _value(text, name.end() + 1) if flag else None
        if not found or text.startswith("-", found.span[0]):
            return None
        return found.span if _is_no_word(found.text) or not _is_ordinary(found.text) else None
    if any_value and (block := _BLOCK_SCALAR.match(text, sign.end())):
        return block.span(2)
    if sign[1] == ">":
        end = text.find("</", sign.end(), sign.end() + 256)
        opens = any_value and re.search(r"<[\w:-]*\Z", _before(name))
        return (sign.end(), end) if opens and end > sign.end() else None
    if not (found := _value(text, sign.end())):
        return None
    value, span, quoted = found
    if not any_value:
        return span if _is_opaque(value) else None
    if quoted or _is_no_word(value):
        return span
    if (value.isdigit() and name[0] == "token") or value.lower() in ORDINARY_WORDS - {"secret"}:
        return None
    return span if sign[0] == "=" or _LINE_END.match(text, span[1]) else None


def _is_opaque(value: str) -> bool:
    return len(value) >= 16 and bool(_CREDENTIAL.fullmatch(value)) and looks_random(value) and value[8] != "-"


def _password(text: str, name: re.Match[str]) -> Span | None:
    if name[0] == "pass" and not _before(name).endswith(("_", "sshpass")):
        return _short_for_password(text, name)
    return (
        _spoken(text, name)
        or _assigned(text, name, any_value=True)
        or _adjacent(text, name)
        or _said_first(text, name)
    )


def _short_for_password(text: str, name: re.Match[str]) -> Span | None:
    """A bare "pass" is also a ticket, a road and a verb, so only a value that is no word counts."""
    before = _before(name)
    if before[-1:].isalpha() or before.endswith(("boarding ", "season ", "ski ", "bus ")):
        return None
    link = _ASSIGNED.match(name.string, name.end()) or _SAID.match(name.string, name.end())
    found = _value(text, link.end()) if link and len(link[0]) <= 5 and "to" not in link[0] else None
    return found.span if found and _is_no_word(found.text) and any(map(str.isalpha, found.text)) else None


def _spoken(text: str, name: re.Match[str]) -> Span | None:
    said = _SAID.match(name.string, name.end())
    if not said or not (found := _value(text, said.end())):
        return None
    value, span, quoted = found
    if quoted:
        return span
    if value.isdigit() and (digits := _CODE.match(name.string, span[0])):
        return digits.span(1)
    if _is_no_word(value):
        return span
    if said[0].endswith(" to ") and not _CHANGED.search(_before(name) + said[0]):
        return None
    phrase = _PHRASE.match(text, span[0])
    if phrase and _is_passphrase(phrase[0], name[0]):
        return phrase.span()
    capitalised = text[name.start()].islower() and value.istitle()
    if capitalised and len(value) > 2 and value.lower() not in ORDINARY_WORDS:
        return span  # A capital inside a sentence makes it a name.
    return span if _CLAUSE_END.match(name.string, span[1]) and not describes(value) else None


def _is_passphrase(phrase: str, name: str) -> bool:
    words = phrase.lower().replace("-", " ").split()
    if "phrase" in name or name == "mnemonic":
        return sum(map(_is_ordinary, words[:4])) <= 1 or (len(words) >= 12 and "the" not in words)
    return name == "password" and len(words) >= 3 and not any(map(_is_ordinary, words[1:4]))


def _adjacent(text: str, name: re.Match[str]) -> Span | None:
    gap = _ADJACENT.match(name.string, name.end())
    if not gap or not (found := _value(text, gap.end())):
        return None
    value, span, quoted = found
    one_quoted_word = quoted and " " not in value and not _is_ordinary(value)
    return span if one_quoted_word or (_is_no_word(value) and not value.isalpha()) else None


def _said_first(text: str, name: re.Match[str]) -> Span | None:
    if "s " not in _before(name) or not _CLAUSE_END.match(name.string, name.end()):
        return None
    said = _SAID_FIRST.search(text, max(0, name.start() - 96), name.start())
    return said.span(1) if said and _is_no_word(said[1]) and REDACTED not in said[1] else None


def _seed_phrase(text: str, name: re.Match[str]) -> Span | None:
    before = _before(name)
    if before.endswith(("seed ", "recovery ", "secret ", "backup ", "pass ", "mnemonic ", "seed_")):
        return _password(text, name)
    return None


def _key(text: str, name: re.Match[str]) -> Span | None:
    before = _before(name)
    if _OF_A_NETWORK.search(before):
        return _password(text, name)
    if not _ASSIGNED.match(name.string, name.end()) and not before.endswith(("-", "api ")):
        return None
    if _PUBLIC_KIND.search(before):
        return None
    if before.endswith("api "):
        return _token_in_prose(text, name)
    variable = text[name.start() : name.end()].isupper() and (
        before.endswith("_") or text.startswith("=", name.end())
    )
    return _assigned(text, name, any_value=variable or bool(_SECRET_KIND.search(before)))


def _token(text: str, name: re.Match[str]) -> Span | None:
    if _PUBLIC_KIND.search(_before(name)):
        return None
    in_prose = (
        _before(name).endswith(" ") and text.startswith(": ", name.end()) and text[name.start()].islower()
    )
    return _assigned(text, name, any_value=not in_prose) or _token_in_prose(text, name)


def _token_in_prose(text: str, name: re.Match[str]) -> Span | None:
    said = _SAID.match(name.string, name.end())
    if not said or not (found := _value(text, said.end())):
        return None
    return found.span if len(found.text) >= 6 and " " not in found.text and _is_no_word(found.text) else None


def _pin(text: str, name: re.Match[str]) -> Span | None:
    before = _before(name)
    if (before[-1:].isascii() and before[-1:].isalpha()) or _NOT_A_PIN.search(before):
        return None
    return _numeric_code(name, shortest=4)


def _card_code(text: str, name: re.Match[str]) -> Span | None:
    return _numeric_code(name, shortest=3)


def _door_code(text: str, name: re.Match[str]) -> Span | None:
    if _OF_A_NETWORK.search(_before(name)):
        return _password(text, name)
    kinds = ("security ", "verification ", "access ", "door ", "alarm ", "gate ", "2fa ", "unlock ", "safe ")
    return _numeric_code(name, shortest=3) if _before(name).endswith(kinds) else None


def _beside_login(text: str, name: re.Match[str]) -> Span | None:
    """A word shaped like a password, in the rest of a sentence about getting into something."""
    rest = _REST_OF_SENTENCE.match(text, name.end())
    words = _BARE.finditer(text, *rest.span()) if rest else ()
    spans = [(each.start(), each.start() + len(each[0].rstrip(".,;:?)'`"))) for each in words]
    found = [span for span in spans if is_password_shaped(text[slice(*span)])]
    return found[-1] if found else None


def is_password_shaped(word: str) -> bool:
    """Letters with digits, and a capital or a sign too. A version, an address or a product's name is none."""
    return bool(_PASSWORD_SHAPE.fullmatch(word)) and not _MEASURE.fullmatch(word.lower())


def _answer(text: str, name: re.Match[str]) -> Span | None:
    """The answer to a security question. It may be any words, so all of its clause goes."""
    said = _ANSWER.match(name.string, name.end())
    return said.span(1) if said and not (said[1].startswith(REDACTED[:-1]) or _is_remark(said[1])) else None


def _is_remark(words: str) -> bool:
    first = words.split()[0].strip("\"'“‘")
    return first in ORDINARY_WORDS or (first.isalpha() and len(first) > 3 and describes(first))


def _identity_number(text: str, name: re.Match[str]) -> Span | None:
    links = (pattern.match(name.string, name.end()) for pattern in (_ASSIGNED, _SAID, _ADJACENT))
    found = (_IDENTITY.match(text, link.end()) for link in links if link)
    return next((each.span() for each in found if each and sum(map(str.isdigit, each[0])) >= 6), None)


def _numeric_code(name: re.Match[str], shortest: int) -> Span | None:
    for pattern in (_ASSIGNED, _SAID, _ADJACENT):
        link = pattern.match(name.string, name.end())
        code = _CODE.match(name.string, link.end()) if link else None
        if code and len(code[1]) >= shortest:
            return code.span(1)
    return None


def _authorization(text: str, name: re.Match[str]) -> Span | None:
    sign = _ASSIGNED.match(name.string, name.end())
    if not sign:
        return None
    start = sign.end() + text.startswith(('"', "'"), sign.end())
    scheme = _SCHEME.match(name.string, start)
    credential = _CREDENTIAL.match(text, scheme.end() if scheme else start)
    if not credential or _PLACEHOLDER.fullmatch(credential[0][:256]):
        return None
    secret = not _is_ordinary(credential[0]) if scheme else _is_opaque(credential[0])
    return credential.span() if secret or (scheme and _is_no_word(credential[0])) else None


def _after_scheme(text: str, name: re.Match[str]) -> Span | None:
    credential = _CREDENTIAL.match(text, name.end())
    if not credential or len(value := credential[0]) < 12 or _PLACEHOLDER.fullmatch(value[:256]):
        return None
    secret = looks_random(value) or (name[0] == "bearer " and _is_no_word(value))
    return credential.span() if secret else None


def _after_login(text: str, name: re.Match[str]) -> Span | None:
    found = _value(text, name.end())
    return found.span if found and "/" not in found.text and _is_no_word(found.text) else None


def _cookie(text: str, name: re.Match[str]) -> Span | None:
    header = _HEADER_VALUE.match(text, name.end())
    return header.span() if header else None


def _signature(text: str, name: re.Match[str]) -> Span | None:
    return name.span(1)


def _command_line(text: str, name: re.Match[str]) -> Span | None:
    command = _COMMAND_LINE.match(text, name.start())
    return command.span(command.lastindex or 0) if command else None


def _any_of(cues: Iterable[str]) -> re.Pattern[str]:
    """A pattern that meets each cue at its rarest letter, so that a search stops at few places."""
    endings = defaultdict(list)
    for cue in cues:
        rarest = max(cue, key=lambda letter: (_BY_FREQUENCY + letter).index(letter))
        endings[rarest].append(f"{re.escape(cue.partition(rarest)[2])}(?<={re.escape(cue)})")
    return re.compile("|".join(f"{re.escape(first)}(?:{'|'.join(rest)})" for first, rest in endings.items()))


_Reader = Callable[[str, re.Match[str]], Span | None]

# A substring that must be present, the pattern of the name, and what reads the value beside that name.
_NAMES: dict[str, tuple[str, _Reader]] = {
    "pass": (r"pass(?:w(?:or[dt]|d)|phrase|code|e(?<=mot de passe))?(?![a-z])", _password),
    "pw": (r"pw(?<![a-z]pw)d?(?![a-z])(?![=:] ?/)", _password),
    "contrase": (r"contrase[ñn]a", _password),
    "senha": (r"senha(?<![a-z]senha)", _password),
    "kennwort": ("kennwort", _password),
    **{word: (word, _password) for word in ("wachtwoord", "hasło", "lösenord", "salasana", "kata sandi")},
    "şifre": (r"şifre\w{0,3}", _password),
    "cred": (r"cred(?:ential)?s(?: are|:) [\w.@-]{1,64} ?[/:] ?", _after_login),
    "phrase": (r"phrase\b", _seed_phrase),
    "key": (r"key(?![a-z])", _key),
    **{cue: (rf"{cue}(?<![a-z]{cue})(?:to|s)?\b", _beside_login) for cue in _WAYS_IN},
    " answer": (r"(?:security|secret|memorable|recovery) answer\b", _answer),
    " question": (r"(?:security|secret) question\b(?=[^\n.]{0,100}?\banswer)", _answer),
    "memorable ": (r"memorable (?:word|information|place|date)\b", _answer),
    "maiden name": (r"(?:mother|mum|mom)['’]?s maiden name\b", _answer),
    " number": (
        r"(?:social security|(?:national|social) insurance|\bni|(?:national|tax|personal) id\w*|passport|identity"
        r"(?: card)?|\bid card|licen[cs]e|nhs|aadhaar|bank account|routing)(?= number)",
        _identity_number,
    ),
    "ssn": (r"ssn(?<![a-z]ssn)\b", _identity_number),
    "national id": (r"national id\b", _identity_number),
    "token": (r"token(?![a-z])", _token),
    "secret": (r"secret(?![a-z])", _token),
    "pin": (r"pin(?:_?code)?(?![a-z])", _pin),
    "cv": (r"cv[vc]2?(?![a-z])", _card_code),
    " code": (r"code\b", _door_code),
    "auth": (r"auth(?:orization)?(?![a-z])", _authorization),
    "bearer ": ("bearer ", _after_scheme),
    "basic ": ("basic ", _after_scheme),
    "cookie:": ("cookie: ?", _cookie),
    "=": (r"=(?:(?<=[?&]sig=)|(?<=signature=))([\w%+/-]{16,}+=*+)", _signature),
    " -": (r"curl |mysql|sshpass ", _command_line),
    "пароль": ("пароль", _password),
    "пин": (r"пин(?<!\wпин)(?:-код)?", _pin),
    "密": ("密[码碼]", _password),
    "パスワード": ("パスワード", _password),
    "暗証番号": ("暗証番号", _pin),
    "비밀번호": ("비밀번호", _password),
    "पासवर्ड": ("पासवर्ड", _password),
}
_RULES = {cue: (re.compile(pattern), reader) for cue, (pattern, reader) in _NAMES.items()}
_ANY_CUE = _any_of(_RULES)
_ANY_ASCII_CUE = _any_of(filter(str.isascii, _RULES))
