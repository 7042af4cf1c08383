"""Telling "my password is expired" from "my password is butterfly".

Any word can be a password, so a word is kept only when it is known to describe one. Redacting a
description by mistake costs a sentence that held no memory, and keeping a password is a leak.
"""

import re

_ENGLISH = """
    about above after again against also always another anything awful back bad because been before below
    best better blank both broken case clear common complex crazy critical crucial default different
    difficult done down dumb easier easy either else empty enough essential even ever every everywhere fake
    false fine forgotten from garbage given gone good great hard harder have here hidden hilarious identical
    important inactive incorrect insecure inside into invalid just kept known lame last less like long
    longer lost mandatory many mine more most much necessary never next none nonsense nothing null number
    obvious okay once only optional other ours outdated over part perfect personal plain plaintext
    poor pretty private public quite random rather ready really reset ridiculous right rubbish safe safer
    same secret secure sensitive sent short shorter shown similar simple solid some something somewhere
    still stolen string strong stronger stuck stupid such temporary terrible than that their them then there
    these they this those toast tough tricky true under unique unknown unsafe unset valid very visible weak
    weaker weird well what whatever when where which will with without worse written wrong your yours
    correct str int bool nil text varchar
    annoying changing confusing expiring failing working old out set not too
"""
_OTHER_LANGUAGES = """
    corta débil fácil fuerte incorrecta correcta larga mala nueva secreta segura inválida
    bon court expiré faible faux fort invalide perdu sûr trop
    abgelaufen falsch geheim kurz lang richtig schwach sicher stark ungültig
    curta errada forte fraca incorreta corta debole sbagliata scaduta sicura fout verlopen
    надёжный надежный неверный простой секрет слабый сложный
"""

ORDINARY_WORDS = frozenset((_ENGLISH + _OTHER_LANGUAGES).split())

_DESCRIBING_ENDINGS = ("ed", "ing", "ly", "ble", "less")


def describes(value: str) -> bool:
    """Whether a word says what a password is like: a usual remark, or an adjective or participle that is no noun."""
    word = re.split(r"[-'’/—–.,]", value.lower().strip("!*("))[0]
    if word in ORDINARY_WORDS or len(word) < 3:
        return True
    if len(word) > 3 and not word.endswith(_DESCRIBING_ENDINGS):
        return False
    classes = _word_classes(word)
    # The lexicon lists "fishing" and "camping" as verbs only, and people choose them as passwords.
    describing = {"ADJ"} if word.endswith("ing") else {"ADJ", "ADV", "VERB"}
    return "NOUN" not in classes and bool(classes & describing)


def _word_classes(word: str) -> set[str]:
    """The English parts of speech of a word. The lexicon is slow to load, and few turns need it."""
    from lemminflect import getAllLemmas

    return set(getAllLemmas(word))
