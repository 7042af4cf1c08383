"""Whether a claim's words come from a source, in any script and through honest rewording."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from afterword.text import terms
from afterword_extractors.language.patterns import UNSPACED, either, is_unspaced

_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_IDEOGRAPH = re.compile("[\u3400-\u9fff]")
_HIRAGANA = re.compile("[\u3040-\u309f]+")
_UNSPACED_FRAMING = re.compile("喜欢|喜歡|[的了是在有和他她我]")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0655]")
_ELISION = re.compile(r"^(?:[cdjlmnst]|qu|dell|all|nell|un)['’](?=\w\w)", re.IGNORECASE)
_ABJAD = re.compile("[\u05d0-\u06ff]")
_NUMERALS = dict(zip("二两兩三四五六七八九", "2223456789", strict=True))
_NUMBER_MARKS = re.compile(r"(?<=\d)(?:,(?=\d{3})|(?:st|nd|rd|th)\b)")
_PIECE = re.compile(r"\d+|[^\d.,:$€£%]+")
_CAPITALISED = re.compile(r"(?<=[\w,] )[^\W\d_][\w+#]*")
_THE_USER = re.compile(
    r"(?:\b(?:l['’]|la |el |der |die |de |[oa] |ο |η ))?(?:ال|لل|[הל])?"
    + either(
        """utilisat usu[aá]ri utiliza[dt]o utente (?:be)?nutzer gebruiker användar bru[gk]er użytkowni
        uživatel používateľ käyttäj felhasználó kullanıcı пользовател користувач потребител χρήστ مستخدم
        משתמש کاربر صارف उपयोगकर्ता ব্যবহারকারী பயனர் người_dùng pengguna mtumiaji 사용자"""
    )
    + r"\S{0,6}(?!\S)|用户|用戶|使用者|ユーザー|ผู้ใช้",
    re.IGNORECASE,
)

_SAME_WORDS = """
    go:went:gone get:got make:made take:took:taken see:saw:seen meet:met run:ran win:won lose:lost
    leave:left buy:bought:purchase sell:sold begin:began:start give:gave find:found break:broke
    write:wrote:written eat:ate fly:flew:flight drive:drove spend:spent pay:paid teach:taught build:built
    send:sent speak:spoke:fluent child:children:kid mother:mom:mum father:dad grandmother:grandma
    grandfather:grandpa dog:puppy:pup cat:kitten film:movie photo:picture:pic:photograph bike:bicycle:cycle
    holiday:vacation trip:travel short:brief:concise answer:reply:response allergy:allergic
    favourite:favorite:fave vet:veterinarian 1:one 2:two:deux:zwei:dos:dois:два:две
    3:three:trois:drei:три 4:four:quatre:vier:cuatro:quatro 5:five:cinq:cinco 6:six 7:seven 8:eight 9:nine
    10:ten 11:eleven 12:twelve 20:twenty
"""
_CANONICAL = {
    stem: stems[0]
    for group in _SAME_WORDS.split()
    for stems in [terms(group.replace(":", " "))]
    for stem in stems
}
# The words that a writer of notes adds. They neither support a claim nor count against it.
_FRAMING_WORDS = """
    like love enjoy prefer preference dislike hate want wish hope plan intend interested interest favourite
    fan live reside based home work employed job own use named name called known think believe feel felt
    find consider value appreciate mention say said state share express describe ask request currently
    recently now previously formerly once longer no not never doesnt dont isnt cannot cant will would can
    could should get make take go attend visit participate involve include having being during while when
    where which who what how than such other both each more most about after before through over up out
    because since also especially particularly important significant various way thing something herself
    himself themselves person people time year old new one pet regularly assistant always follow diet hobby
    profession language city sport activity instrument practise practice le la les un une de des du et est
    en au aux il elle son sa ses aime habite vit el los las una y es su sus del al
    gusta vive tiene o os um uma e em na do da mora der die das ein eine einen und
    ist hat im bei als er sie sein seine ihre mag wohnt lebt di è ha piace
    het een van в на и у он она любит живёт живет
"""


def _tokens(text: str) -> list[str]:
    spaced = text if text.isascii() else _UNSPACED_RUN.sub(" ", text)
    return [token for word in spaced.split() for token in _word_tokens(word[:200])]


@lru_cache(maxsize=20_000)
def _word_tokens(word: str) -> tuple[str, ...]:
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", _ELISION.sub("", word))).replace("-", " ")
    stems = terms(_NUMBER_MARKS.sub("", bare))
    return tuple(_CANONICAL.get(piece, piece) for stem in stems for piece in _PIECE.findall(stem))


_FRAMING = frozenset(_tokens(_FRAMING_WORDS))


def _grams(text: str) -> list[str]:
    """Units for scripts without spaces: each ideograph, and each pair of other letters."""
    bare = _UNSPACED_FRAMING.sub(" ", unicodedata.normalize("NFKC", text))
    grams = [_NUMERALS.get(each, each) for each in _IDEOGRAPH.findall(bare)]
    if grams:  # Beside ideographs, hiragana is grammar.
        bare = _HIRAGANA.sub(" ", bare)
    for run in _UNSPACED_RUN.findall(_IDEOGRAPH.sub(" ", bare)):
        grams += [run[index : index + 2] for index in range(max(len(run) - 1, 1))]
    return grams


def words(text: str) -> frozenset[str]:
    return frozenset(_tokens(text) if text.isascii() else _tokens(text) + _grams(text))


def content(text: str) -> frozenset[str]:
    return words(text) - _FRAMING


def names(text: str) -> frozenset[str]:
    return content(" ".join(word for word in _CAPITALISED.findall(text) if word[0].isupper()))


def numbers(text: str) -> frozenset[str]:
    return frozenset(filter(str.isdigit, content(text)))


def size(units: Iterable[str]) -> float:
    """In words. A word of a script without spaces gives two or three units."""
    return sum(0.4 if is_unspaced(unit) else 1 for unit in units)


def without_the_user(text: str) -> str:
    """The text without "the user", which a model adds to a claim in any language."""
    return _THE_USER.sub(" ", text).strip()


class Vocabulary:
    """The words of a source. Two words match when they differ only in their endings.

    With `prefixes` their beginnings may differ too, as they do in Arabic, Hebrew or Swahili.
    """

    def __init__(self, known: Iterable[frozenset[str]], *, prefixes: bool = False) -> None:
        self._words: frozenset[str] = frozenset().union(*known)
        self._joined = " ".join(self._words) if prefixes else ""

    def __contains__(self, word: str) -> bool:
        if word in self._words:
            return True
        if word.isdigit():
            return False
        core = max(3 if _ABJAD.match(word) else 4, math.ceil(0.6 * len(word)))
        if self._joined and any(word[at : at + core] in self._joined for at in range(len(word) - core + 1)):
            return True
        start = word[:3]
        return any(self._alike(word, known) for known in self._words if known[:3] == start)

    def among(self, wanted: frozenset[str]) -> frozenset[str]:
        return frozenset(word for word in wanted if word in self)

    def _alike(self, word: str, known: str) -> bool:
        shorter = min(len(word), len(known))
        shared = next((index for index in range(shorter) if word[index] != known[index]), shorter)
        if shared >= max(4 if word.isascii() else 3, shorter - 2):
            return True
        rest = word[len(known) :]  # A compound of two known words, such as beekeeper.
        return shared == len(known) and (rest in self._words or rest.removesuffix("er") in self._words)
