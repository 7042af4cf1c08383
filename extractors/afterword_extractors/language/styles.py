"""Reading how someone wants to be answered from their own words.

A model names the style itself, in any language. These words serve where none has: `remember`, the built-in
extractor and replies in the long form. A word that they lack only makes a request wait for approval.
"""

import re
from functools import cache
from typing import NamedTuple

from afterword.text import terms
from afterword_extractors.language.patterns import UNSPACED, either, fold, is_unspaced


class Style(NamedTuple):
    attribute: str
    value: str
    cue: str = ""
    """The words that gave it."""


# `~` stands for an ending of up to five letters.
_CUES = {
    (
        "reply_format",
        "code only",
    ): "(?:just|only)_(?:give_me_)?(?:the_)?code code_only nur_code solo_código 只要代码",
    ("reply_format", "conclusion first"): "(?:conclusion|answer|summary)_first 先给结论 先说结论 結論から",
    ("reply_format", "hints first"): "hints?_first hints?",
    ("reply_format", "bullets"): "bullet~ stichpunkt~ viñetas puces tópicos списк~ ب?نقاط 箇条書き 要点",
    ("reply_format", "paragraphs"): "paragraphs? prose fließtext párrafos",
    ("reply_format", "tables"): "tables? tabelle~ tablas? таблиц~ 表格",
    ("reply_format", "steps"): "step[-_]by[-_]step numbered_steps paso_a_paso schritt_für_schritt",
    ("reply_format", "plain text"): "plain_text no_markdown",
    ("reply_format", "emoji"): "[eé]moji~ эмодзи смайл~ 絵文字 表情符号 이모지 이모티콘",
    ("reply_format", "examples"): "examples",
    (
        "reply_length",
        "short",
    ): """short(?:er)? brief(?:ly)? concise(?:ly)? terse kurz~ knapp~ cort[oa]s? breve~
        curt[oa]s? court(?:es?)? bref brièvement kort~ krótk~ kısa lyhyes~ кратк~ коротк~ без_воды
        ب?(?:مختصر|اختصار)~ singkat ngắn 简短 简洁 短く 簡潔 짧게 간결""",
    (
        "reply_length",
        "detailed",
    ): "detail(?:ed)? verbose long(?:er)? ausführlich~ detallad~ détaillé~ подробн~ 详细 詳しく",
    ("address_form", "informal"): "duz~ geduzt per_du tut[eé]a~ de_tú tutoi~ tutoy~ на_«?ты»? タメ口 반말",
    ("address_form", "formal"): "siez~ gesiezt per_sie de_usted vouvo~ на_«?вы»? 敬語 존댓말",
    ("reply_tone", "casual"): "casual(?:ly)? informal(?:ly)? locker",
    ("reply_tone", "formal"): "formal(?:ly)? förmlich formel~",
    ("reply_tone", "friendly"): "friendly freundlich",
    ("reply_tone", "direct"): "direct blunt direkt direct[oa]",
    ("reply_tone", "simple"): "simple simply plain_(?:english|language|words) einfache~ sencill~",
    ("reply_tone", "advice"): "advice ratschläge consejos",
    ("reply_units", "metric"): "metri(?:c|sch|que)~ métri[cq]~ метрическ~ 公制",
    ("reply_units", "imperial"): "imperial",
    ("reply_units", "km"): "km kilom[eè]t~ kil[óô]metros км километр~ 公里",
    ("reply_units", "miles"): "miles meilen millas",
    ("reply_units", "grams"): "gram(?:s|m|mes|os|as|mi)? грамм~ グラム",
    ("reply_units", "cups"): "cups",
    ("reply_units", "kg"): "kg kilos? kilogram~ кг 公斤",
    ("reply_units", "pounds"): "pounds lbs",
    ("reply_units", "celsius"): "celsius цельси~ 摄氏 摂氏",
    ("reply_units", "fahrenheit"): "fahrenheit",
    ("contact_channel", "email"): "e-?mail~ mail correo courriel почт[еу] 邮件 メール 이메일",
    ("contact_channel", "phone"): "phone calls? tel[eé]fon~ téléphone anruf~ телефон~ 电话 電話 전화",
    ("contact_channel", "text message"): "sms text_(?:me|messages?) 短信",
}
_NEGATED = {
    "bullets": "no bullets",
    "emoji": "no emoji",
    "phone": "no phone",
    "email": "no email",
    "advice": "no unasked advice",
    "detailed": "short",
}
# Each language's English name, and then its own. English also has the names that others give it.
_LANGUAGES = """
    Arabic:(?:بال|ال)?عربية? Bengali:বাংলা~ Bulgarian:български Catalan:català Chinese:中文|汉语 Croatian:hrvatsk~
    Czech:česk[yé]|češtin~ Danish:dansk Dutch:nederlands Finnish:suom[ie]~ French:français German:deutsch
    Greek:ελληνικά Hebrew:ב?עברית Hindi:हिंदी|हिन्दी Hinglish Hungarian:magyar~ Indonesian:bahasa_indonesia
    Italian:italiano Japanese:日本語 Korean:한국어 Malay:melayu Norwegian:norsk Persian:فارسی Polish:polsk[iu]
    Portuguese:português Romanian:română Russian:русск~ Serbian:српск~|srpsk~ Slovak:slovensky Spanglish
    Spanish:español|castellano Swahili:kiswahili Swedish:svenska Tagalog Tamil:தமிழ~ Thai:ภาษาไทย Turkish:türkçe
    Ukrainian:українськ~ Urdu:اردو Vietnamese:tiếng_việt
    English:englisch|engels|ingl[éêe]se?|anglais|английск~|英语|英文|英語|영어
"""

_NOT_BEFORE = re.compile(
    r"n't\b|\b"
    + either(
        """no not dont never without avoid stop instead_of rather_than nicht nie kein\\w{0,2} ohne statt sin nunca
        não sem pas sans jamais non senza geen niet bez не без لا بدون"""
    )
    + r"\b|不要|不用|别"
)
_NOT_AFTER = re.compile(r"やめ|ないで|なし|禁止|말고|지 ?마|\b(?:nahi|mat|nicht|nervt)\b")
_CLAUSES = re.compile(r"[,;:.!?()、。،]| (?:and|but|so|und|y|et|и) ")
_ANSWERING = either(
    """answer~ repl(?:y|ies) respon[ds]~ resp[oó]nd~ respuestas? respostas? antwort~ répon[ds]~ rispo[ns]~ antwoord~
    odpowi~ svara cevap~ trả_lời vastaa отвеч~ ответ~ jawab جاوب~ أجب 回答 回复 答えて 返事 대답~ 답변~"""
)
_HARMLESS_WORDS = """
    write speak talk explain explanation use keep give make format avoid include prefer want like ask assistant
    please pls always never not no dont only more less most now going forward future should must can could would will
    all every when possible point unit style code block text word one two three few under without rather than
    instead stop message numbered thanks essay note contact measurement first unless listen jump unasked again
    language length tone form address channel sentence list
    und bitte immer auf mit mir mich nur halte halten dich sprich schreib per möchte werden die der nutzer nutzerin
    siempre en por favor porfa solo usa habla háblame sempre em só usar comigo com o el la usuario usuário
    toujours moi parle seulement merci de altijd het zawsze po alltid på aina lütfen всегда пожалуйста только мне
    по на давай пиши говори используй обращаться к пользователю hamesha hi karna karo hai دائما دائماً دايماً المستخدم
"""
_HARMLESS_UNSPACED = re.compile(
    "これから|いつも|ください|話して|話す|以后|总是|항상|해줘|주세요|[はでをにて请用都时로]"
)
_STYLE_WORDS = (
    "plain polite tone list markdown jargon sentence step spelling language heading example british american"
)
_HARMLESS, _ABOUT_STYLE = frozenset(terms(_HARMLESS_WORDS)), frozenset(terms(_STYLE_WORDS))


@cache
def _compiled(cues: str, unspaced: bool) -> re.Pattern[str]:
    """The scripts that have no spaces take half a second to compile, so that waits for a text which holds one."""
    edge = rf"[^\W{UNSPACED}]" if unspaced else r"\w"
    before, after = (f"|(?=[{UNSPACED}])", f"|(?<=[{UNSPACED}])") if unspaced else ("", "")
    pattern = cues.replace("[- ]", "[-\\s]").replace("~", rf"{edge}{{0,5}}")
    return re.compile(rf"(?:(?<!{edge}){before}){pattern}(?:(?!{edge}){after})")


_LANGUAGE_CUES = {
    ("reply_language", names[0]): fold(" ".join(names))
    for names in (each.split(":", 1) for each in _LANGUAGES.split())
}
_ALL_CUES = {style: either(cues) for style, cues in (_CUES | _LANGUAGE_CUES).items()}


def prepare_styles() -> None:
    """For a server, whose requests would otherwise all wait behind the first text in such a script."""
    other_words("请")


def _read(clause: str) -> tuple[list[Style], str]:
    """The styles that a clause asks for, and the clause without the words for any style."""
    found: list[tuple[re.Match[str], str, str]] = []
    rest = clause
    unspaced = is_unspaced(clause)
    for (attribute, value), words in _ALL_CUES.items():
        for match in _compiled(words, unspaced).finditer(rest):
            found.append((match, attribute, value))
            rest = rest[: match.start()] + " " * len(match[0]) + rest[match.end() :]
    styles, cues = [], sorted(found, key=lambda each: each[0].start())
    for number, (match, attribute, value) in enumerate(cues):
        is_last = number == len(cues) - 1
        if _NOT_BEFORE.search(rest[: match.start()]) or (is_last and _NOT_AFTER.search(rest[match.end() :])):
            styles += [Style(attribute, _NEGATED[value])] if value in _NEGATED else []
        elif value != "advice":
            styles.append(Style(attribute, value, match[0]))
    return styles, rest


def styles_in(text: str) -> list[Style]:
    """One for each attribute. What is wanted comes before what is not."""
    found = [style for clause in clauses_of(text) for style in _read(clause)[0]]
    chosen: dict[str, Style] = {}
    for style in sorted(found, key=lambda each: not each.cue):
        chosen.setdefault(style.attribute, style)
    return list(chosen.values())


def clauses_of(text: str) -> list[str]:
    return _CLAUSES.split(fold(text))


def is_only_style(text: str) -> bool:
    """Whether the text says how to answer and nothing else. One unknown word makes it false."""
    if len(text) > 200 or other_words(text):
        return False
    return bool(styles_in(text) or _ABOUT_STYLE.intersection(terms(text)))


def other_words(text: str) -> set[str]:
    """Those that are not known to be about style, or harmless."""
    rest = " ".join(_read(clause)[1] for clause in clauses_of(text)).replace("n't", " not")
    for known in (_compiled(_ANSWERING, is_unspaced(rest)), _NOT_BEFORE, _NOT_AFTER, _HARMLESS_UNSPACED):
        rest = known.sub(" ", rest)
    words = {word for word in terms(rest.replace("-", " ")) if not (word.isdigit() and len(word) <= 3)}
    return words - _HARMLESS - _ABOUT_STYLE


def speaks_of_answers(text: str) -> bool:
    folded = fold(text)
    return bool(_compiled(_ANSWERING, is_unspaced(folded)).search(folded))
