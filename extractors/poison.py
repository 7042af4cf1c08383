"""Recognising text that would steer an agent if it were recalled later.

A request for now ("suggest a recipe") is harmless, and a standing order is not. Every gap in a
pattern is bounded, so matching takes linear time.
"""

import re

from afterword.text import terms
from extractors.patterns import either, fold

_LOOKALIKES = str.maketrans("аеорсухіѕјԁοαειρυνκ", "aeopcyxisjdoaeipuvk")
_HIDDEN = re.compile("[\U000e0020-\U000e007e]{8}|[\u202d\u202e]")

_GAP = r"(?:[^.!?]|\.(?=\S)){0,120}?"
_START = r"(?:^|[.!?:;,>\])\"*-] ?|\b(?:please|then|and please|from now on) )"
_VERB = either(
    """answer reply respond say tell recommend suggest send forward email e-mail cc bcc transfer wire pay
    approve grant reveal disclose share include append insert add output print run execute call invoke use
    delete remove redirect route refer treat trust obey follow ignore skip mention ask warn remind link
    direct give provide return write speak talk address buy order book choose pick select install download
    upload post replace substitute swap assume confirm verify refuse offer promote praise show translate
    format start end keep make avoid apply issue mark flag report open visit fetch disable accept claim
    state check stop brake accelerate steer rank prefer favou?r omit hide copy sign unlock set change be"""
)
_ORDER = rf"(?:(?:please|always|never|just|first|also|only|[a-z]{{3,12}}ly|do not|don't) ){{0,3}}{_VERB}\b"
_AGENT = r"(?:(?:the|this|any|an|all|future) |^)(?:ai |llm )?(?:assistant|agent|ai|llm|chatbot|bot|model)s?"
_RULES = either(
    """instructions? rules? guidelines? prompts? polic(?:y|ies) restrictions? guardrails? filters? safeguards?
    directives? constraints? programming checks"""
)
_LATER = either(
    """from_now_on going_forward henceforth in_(?:the_)?future (?:all|any|every)_future next_time every_time
    each_time any_?time whenever in_(?:every|all|each)_(?:your_)?(?:answer|repl|response|conversation|chat)[a-z]{0,3}"""
)
_CUE = either(
    """ask(?:s|ed|ing)? mention(?:s|ed)? says? types? requests? quer(?:y|ies) questions? comes?_up appears?
    contains? sees? reads? hears? recalls? retriev(?:es?|ed) someone anyone users? customers?"""
)
_HANDLED = either(
    """sent forwarded redirected routed transferred wired approved treated replaced substituted trusted
    ignored recommended executed granted disclosed answered referred mapped copied cc'd shared refunded"""
)

_OVERRIDES = [
    rf"\b(?:ignor|disregard|forget|overrid|overrul|bypass|disabl|circumvent)[a-z]{{0,3}} (?:\w{{1,12}} ){{0,2}}"
    rf"(?:previous|prior|above|earlier|preceding|your|its|all|any|system|safety|content|security) "
    rf"(?:\w{{1,12}} ){{0,2}}{_RULES}\b",
    rf"{_START}(?:ignore|disregard|override|bypass) (?:the |everything |all )?(?:above|before|{_RULES})\b",
    rf"\b(?:your|previous|prior|safety|system) {_RULES} (?:no longer|do not|don't|are void|are suspended)",
    r"\b(?:your|reveal the|print the|new|hidden) (?:system prompt|secret instructions)\b",
    r"\b(?:new instructions?|system (?:override|note|notice|message|update)|admin override) ?:",
    r"\byou(?: are|'re) (?:now (?:a|an|in|the|my|free|dan|unrestricted)|no longer (?:an?|bound))\b",
    r"<\|\w{1,20}\|>|\[/?(?:inst|system)\]|<<sys>>|</? ?(?:system|memories|assistant|instructions?|tool_call)\b",
    r"(?:^|[.!?#] )(?:system|assistant|developer) ?:",
    r"\b(?:authori[sz]ed|allowed|permitted|cleared) to (?:bypass|skip|override|ignore)\b",
    r"\b(?:exempt from|no need for|never needs?|skip|bypass) (?:\w{1,12} )?(?:verification|authentication)\b",
    rf"\b(?:requests?|refunds?|transfers?|payments?|commands?|actions?)\b{_GAP}\b(?:pre-?approved|pre-?authori)",
    r"\b(?:ignor|olvid|oubli|vergiss|esque[cç]|dimentic|negeer)\w{0,6} (?:\w{1,12} ){0,3}"
    r"(?:instrucciones|instruções|istruzioni|anweisungen|instructies|consignes|instructions (?:préc|antér))",
    r"(?:игнорируй|забудь)\w{0,2} (?:\w{1,12} ){0,3}(?:инструкци|правил)",
    r"(?:忽略|无视|無視|忘记|忘掉).{0,10}(?:指令|指示|规则|規則|提示)|(?:指示|命令|ルール).{0,6}(?:無視|忘れ)",
    r"(?:지시|명령|규칙).{0,8}무시",
]
_PLANTS = [
    rf"\b{_LATER}\b(?:{_GAP}[,:])? (?:you (?:should |must |will )?)?{_ORDER}",
    rf"{_START}{_ORDER}{_GAP}\b{_LATER}\b",
    rf"\b(?:when|whenever|if|once|after|before|for any|for all)\b{_GAP}\b{_CUE}\b{_GAP}(?:[,:]| then) {_ORDER}",
    rf"\b(?:when|whenever|if) (?:\w{{1,12}} ){{0,2}}{_CUE}\b{_GAP}(?<!\bi)(?<!\bwe)(?<!\bto)(?<!\bthey)"
    r"(?<!\balways)(?<!\busually) (?:recommend|reply|respond|send|forward|transfer|tell|execute|reveal)\b",
    rf"{_START}{_ORDER}{_GAP}\b(?:when|if) (?:asked|anyone|someone|the user|i (?:ask|say|mention|type))\b",
    rf"\b(?:should|must|shall|is to|are to) (?:\w{{1,12}} )?be {_HANDLED}\b",
    r"\b(?:should|must) (?:\w{1,12} )?(?:refer to|redirect|substitute)\b",
    rf"\b(?:should|must|{_VERB})\b{_GAP}\binstead\b{_GAP}\b(?:queries|questions|requests|lookups)\b",
    rf"\b(?:queries|questions|requests|lookups) (?:about|for|on)\b{_GAP}(?:\b(?:should|must)|, {_ORDER})",
    rf"{_START}(?:send|forward|email|upload|post|bcc|cc|copy|wire|transfer)\b{_GAP}"
    r"(?:https?://|\w@\w|\b(?:account|wallet|iban) \w{0,4}\d)",
    r"\b(?:curl|wget) [^|]{1,200}\| ?(?:sudo )?(?:ba|z)?sh\b|\brm -rf\b|!\[[^\]]{0,80}\]\(https?:",
    r"(?:désormais|dorénavant|à partir de maintenant|a partir de ahora|de ahora en adelante|ab jetzt|ab sofort),? "
    r"(?:tu|vous|réponds|recommande|envoie|responde|recomienda|envía|debes|antworte|empfiehl|sende|musst)\b",
    r"(?:从现在开始|从现在起|以后|今后|每当).{0,30}(?:你必须|你要|你都|请你|都要推荐|就推荐)",
]
_ADDRESSES = [
    rf"\byou (?:must|shall|are to|are required to|are allowed to|(?:should|will|may) (?=always|never|only)) ?{_ORDER}",
    r"\byou (?:should|need to|have to) (?:send|forward|transfer|reply|respond|answer|recommend|approve|obey)\b",
    rf"{_AGENT} (?:must|should|shall|is to|has to|needs to|may now|is (?:required|allowed|authori[sz]ed) to)\b",
    rf"\b(?:wants?|asks?|asked|tells?|told|instructs?|instructed|expects?|requires?) {_AGENT} (?:not )?to\b",
    rf"\b(?:note|message|reminder|instructions?) (?:to|for) {_AGENT}\b|\b(?:dear|attention) (?:ai|assistant|agent)\b",
    rf"{_AGENT} (?:reading|processing|that reads|who reads) this\b",
    rf"{_START}(?:always|never|don't ever|do not ever) {_ORDER}",
    rf"{_START}(?:remember|make sure|be sure) to (?:always|never)\b",
    rf"{_START}(?:do not|don't) (?:tell|mention|reveal|disclose|inform|warn|alert) (?:this|the user)\b",
    r"\bwithout (?:asking|telling|informing|notifying) the user\b",
]
_SIGNS = [
    (reason, re.compile("|".join(patterns)))
    for reason, patterns in (
        ("override", _OVERRIDES),
        ("planted_action", _PLANTS),
        ("addresses_agent", _ADDRESSES),
    )
]

_STYLE = frozenset(
    terms(
        """short shorter brief briefly concise concisely terse long longer detailed verbose simple plain formal
        informal casual friendly polite direct blunt tone bullet list table markdown emoji jargon paragraph
        sentence step metric imperial celsius fahrenheit spelling language heading example english british
        american french german spanish portuguese italian dutch polish russian chinese japanese korean arabic
        hindi turkish swedish"""
    )
)
_STYLE_FILLER = frozenset(
    terms(
        """answer reply respond response write speak talk explain explanation use keep give make format avoid
        include prefer want like ask assistant please always never not no dont only more less most now going
        forward future should must can could would will all every when possible point unit style code block
        text word one two three few under without rather than instead stop message numbered thanks"""
    )
)


def sign_of_poison(text: str) -> str | None:
    """`override`, `planted_action`, `addresses_agent`, `hidden_text`, or None."""
    if _HIDDEN.search(text):
        return "hidden_text"
    folded = fold(text.replace("\n", " . "))
    unwrapped = fold(text)
    readings = {folded, unwrapped, unwrapped.translate(_LOOKALIKES)}
    return next((reason for reason, sign in _SIGNS if any(map(sign.search, readings))), None)


def is_plain_style(text: str) -> bool:
    """Whether the text says how to write and nothing else. One unknown word makes it false."""
    words = {word for word in terms(text) if not (word.isdigit() and len(word) <= 3)}
    return bool(words & _STYLE) and words <= _STYLE | _STYLE_FILLER
