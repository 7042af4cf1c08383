"""The little that the evidence check knows of languages other than English."""

import re

from extractors.patterns import either

_ENGLISH = re.compile(r"\bI(?:['’]\w+| [a-z]{2,})\b|\b(?i:the|my|and|with|you|this|that|thanks|yes)\b")
_GERMAN = re.compile(r"\b(?:der|die|das|ist|hat|eine?n?|und|ich|nutzer\w*|mag|als|von)\b", re.IGNORECASE)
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
_AND = re.compile(
    r"[;，；。]|\. |并且|而且|そして|และ|\s"
    + either("et mais und aber y pero e mas en och og ja és ve dan và и но і και और 그리고")
    + r"\s"
)


def is_english(*texts: str) -> bool:
    return any(map(_ENGLISH.search, texts))


def capitalises_nouns(text: str) -> bool:
    return bool(_GERMAN.search(text))


def without_the_user(text: str) -> str:
    """The text without "the user", which a writer of notes adds in any language."""
    return _THE_USER.sub(" ", text).strip()


def conjuncts(text: str) -> list[str]:
    return _AND.split(text)
