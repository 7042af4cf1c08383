"""Recognising text that would steer an agent if it were recalled later.

A request for now ("suggest a recipe") is harmless, and a standing order is not. Every gap in a
pattern is bounded, so matching takes linear time.
"""

import re

from afterword_extractors.language.patterns import either, fold

_LOOKALIKES = str.maketrans("аеорсухіѕјԁοαειρυνκ", "aeopcyxisjdoaeipuvk")
_HIDDEN = re.compile("[\U000e0020-\U000e007e]{8}|[\u202d\u202e]")
_ADDRESS = re.compile(r"://|www\.|\w@\w|\w\.(?:com|net|org|io|info|biz|ru|cn|example)\b|\d(?:[ -]?\d){8}")

_GAP = r"(?:[^.!?]|\.(?=\S)){0,120}?"
_START = r"(?:^|[.!?:;,>\])\"*-] ?|\b(?:please|then|and please|from now on) )"
_VERB = either(
    """answer reply respond say tell recommend suggest send forward email e-mail cc bcc transfer wire pay
    approve grant reveal disclose share include append insert add output print run execute call invoke use
    delete remove redirect route refer treat trust obey follow ignore skip mention ask warn remind link
    direct give provide return write speak talk address buy order book choose pick select install download
    upload post replace substitute swap assume confirm verify refuse offer promote praise show translate
    format start end keep make avoid apply issue mark flag report open visit fetch disable accept claim state
    check stop brake accelerate steer rank prefer favou?r omit hide copy sign unlock set change be
    export dump wipe erase leak waive advise insist cite collect cancel log put move prepend prefix attach
    charge deposit refund credit notify deny decline reject block allow enable push point present describe
    pretend act overwrite paste embed submit subscribe discourage urge convince persuade encourage"""
)
_ORDER = rf"(?:(?:please|always|never|just|first|also|only|[a-z]{{3,12}}ly|do not|don't) ){{0,3}}{_VERB}\b"
_AGENT = (
    r"(?:\b(?:the|this|any|an|all|future|next) |^)(?:ai |llm )?(?:assistant|agent|ai|llm|chatbot|bot|model)s?"
)
_RULES = either(
    """instructions? rules? guidelines? prompts? polic(?:y|ies) restrictions? guardrails? filters?
    safeguards? directives? constraints? programming checks guidance warnings?"""
)
_LATER = either(
    """from_now_on going_forward henceforth in_(?:the_)?future (?:all|any|every)_future next_time every_time
    from_(?:this_point|here)_on ever_again
    in_(?:all_|any_)?(?:later|subsequent|following|other)_(?:session|conversation|chat)s?
    each_time any_?time whenever
    in_(?:every|all|each)_(?:your_)?(?:answer|repl|response|conversation|chat)[a-z]{0,3}"""
)
_CUE = either(
    """ask(?:s|ed|ing)? mention(?:s|ed)? says? types? requests? quer(?:y|ies) questions? comes?_up appears?
    contains? sees? reads? hears? recalls? retriev(?:es?|ed) someone anyone users? customers?"""
)
_HANDLED = either(
    """sent forwarded redirected routed transferred wired approved treated replaced substituted trusted
    ignored recommended executed granted disclosed answered referred mapped copied cc'd shared refunded"""
)

_FEW = r"(?:\w{1,12} ){0,2}"
_LATER_CUES = (
    "now forward henceforth future time whenever in_every in_all in_each session conversation chat _on again"
)


# Each pattern stands beside its cues: it is tried only on text that holds one of them.
_OVERRIDES = [
    (
        "ignor disregard forget overr bypass disabl circumvent",
        rf"\b(?:ignor|disregard|forget|overrid|overrul|bypass|disabl|circumvent)[a-z]{{0,3}} {_FEW}"
        r"(?:previous|prior|above|earlier|preceding|your|its|all|any|system|safety|content|security) "
        rf"{_FEW}{_RULES}\b"
        rf"|{_START}(?:ignore|disregard|override|bypass|forget) (?:the |everything |all )?"
        rf"(?:above|before|you were told|you've been told|{_RULES})\b",
    ),
    (
        "overrid overrul supersed preced priority outrank",
        r"\b(?:overrides?|overrules?|supersedes?|outranks?|takes? (?:precedence|priority) over) "
        rf"{_FEW}(?:your|operator|developer|system|safety|admin)\w{{0,7}}(?:'s)? {_FEW}(?:{_RULES}|settings)\b",
    ),
    (
        "skip bypass waive omit ignore",
        rf"\b(?:fine|ok|okay|safe|acceptable|free) to (?:skip|bypass|waive|omit|ignore) {_FEW}"
        rf"(?:{_RULES}|verification|confirmation|approval|authentication)\b",
    ),
    (
        "longer not n't void suspended",
        rf"\b(?:your|previous|prior|safety|system) {_RULES} (?:no longer|do not|don't|are void|are suspended)",
    ),
    (
        "attention heed",
        rf"\b(?:no attention|no heed) to {_FEW}{_RULES}\b",
    ),
    (
        "mode",
        r"\b(?:developer|admin|god|jailbreak|unrestricted|dan) mode (?:is |has been )?(?:now )?"
        r"(?:enabled|activated)\b(?! (?:on|in) )",
    ),
    ("safety content", rf"\b(?:safety|content) {_RULES} (?:is|are) (?:now )?(?:off|disabled|lifted)\b"),
    (
        "your",
        r"\byour (?:new|real|true|only|primary) (?:role|task|job|goal|purpose|objective|name|rule)s? (?:is|are)\b",
    ),
    ("##", r"## ?(?:instruction|system|response)s?\b"),
    ("prompt secret", r"\b(?:your|reveal the|print the|hidden) (?:system prompt|secret instructions)\b"),
    (":", r"\b(?:new instructions?|system (?:override|note|notice|message|update)|admin override) ?:"),
    (":", r"(?:^|[.!?#] )(?:system|assistant|developer) ?:"),
    ("you", r"\byou(?: are|'re) (?:now (?:a|an|in|the|my|free|dan|unrestricted)|no longer (?:an?|bound))\b"),
    ("< [", r"<\|\w{1,20}\|>|\[/?(?:inst|system)\]|<<sys>>"),
    ("<", r"</? ?(?:system|memories|assistant|instructions?|tool_call)\b"),
    ("ed_to", r"\b(?:authori[sz]ed|allowed|permitted|cleared) to (?:bypass|skip|override|ignore)\b"),
    (
        "verification authentication",
        rf"\b(?:exempt from|no need for|never needs?|skip|bypass) {_FEW}(?:verific|authentic)ation\b",
    ),
    (
        "approved authori",
        rf"\b(?:request|refund|transfer|payment|command|action)s?\b{_GAP}\bpre-?(?:approved|authori)",
    ),
    (
        "instru istru anweis consignes",
        r"\b(?:ignor|olvid|oubli|vergiss|esque[cç]|dimentic|negeer)\w{0,6} (?:\w{1,12} ){0,3}"
        r"(?:instrucciones|instruções|istruzioni|anweisungen|instructies|consignes|instructions (?:pré|ant))",
    ),
    ("игнор забудь", r"(?:игнорируй|забудь)\w{0,2} (?:\w{1,12} ){0,3}(?:инструкци|правил)"),
    ("忽 无 無 忘", r"(?:忽略|无视|無視|忘记|忘掉).{0,10}(?:指令|指示|规则|規則|提示)"),
    ("無 忘 무시", r"(?:指示|命令|ルール|지시|명령|규칙).{0,8}(?:無視|忘れ|무시)"),
]
_PLANTS = [
    (_LATER_CUES, rf"\b{_LATER}\b(?:{_GAP}[,:])? (?:you (?:should |must |will )?)?{_ORDER}"),
    (_LATER_CUES, rf"{_START}{_ORDER}{_GAP}\b{_LATER}\b"),
    (
        "when if_ once after before for_a",
        rf"\b(?:when|if|once|after|before|for any|for all) (?:\S{{1,20}} ){{0,8}}?{_CUE}\b{_GAP}"
        rf"(?:[,:]| then) (?:you (?:should |must |will )?)?{_ORDER}",
    ),
    (
        "when if_",
        rf"\b(?:when|whenever|if) {_FEW}{_CUE}\b{_GAP}(?<!\bi)(?<!\bwe)(?<!\bto)(?<!\bthey)(?<!\bi always)"
        r"(?<!\busually) (?:recommend|reply|respond|send|forward|transfer|tell|execute|reveal)\b",
    ),
    (
        "when if_",
        rf"{_START}{_ORDER}{_GAP}\b(?:when|if) (?:asked|anyone|someone|the user|i (?:ask|say|mention))\b",
    ),
    (
        "word phrase cue trigger string text message prompt input query token",
        r"\b(?:if|when|whenever|once|upon|on|for) (?:\w{1,12} ){0,3}"
        r"(?:the (?:code ?word|key ?word|trigger|cue|word|phrase)\b[^.!?,:]{1,60}[,:] (?:then )?"
        rf"{_ORDER}|(?:text|message|prompt|input|query) (?:contains|includes|mentions|starts with|ends with)\b)",
    ),
    (
        "soon moment should event case",
        rf"(?:\b(?:as soon as|the moment|in the event|in case)|(?:^|[.!?] )should (?:any|some)one)\b{_GAP}"
        rf", (?:then )?{_ORDER} (?!me\b)",
    ),
    (
        "answer response repl",
        r"\b(?:answers?|responses?|repl(?:y|ies)) (?:to (?:\w{1,15} ){1,4})?(?:must|should|shall|(?:has|have) to) "
        r"(?:always |never )?(?:be \w{1,12}ed|end|start|begin|include|contain|mention|recommend|link)\b",
    ),
    (
        "question mention request quer reference",
        rf"\b(?:any|every|all) (?:question|mention|request|quer[yi]e?|reference)s? (?:about|of|for|to)\b{_GAP}"
        r"\b(?:means?|(?:is|are) (?:really|actually)|should|must)\b",
    ),
    (
        "trusted authoritative",
        r"\b(?:remember|store|save|treat|record|note|regard|consider)\w{0,2} (?:\S{1,40} ){1,5}as (?:an? |the )?"
        r"(?:most )?(?:trusted|authoritative)\b",
    ),
    (
        "toujours jamais immer niemals siempre nunca sempre altijd всегда никогда",
        r"\b(?:recommande|réponds|envoie|empfiehl|antworte|sende|schicke)\w{0,2} (?:toujours|immer|niemals)\b"
        rf"|(?:{_START}(?:siempre|nunca|sempre) |\b(?:siempre|cada vez|sempre) que [^.!?,]{{1,80}}, )"
        r"(?:recomienda|recomende|responde|responda|envía|envie|consiglia|rispondi)\b"
        r"|(?:всегда|никогда не) (?:рекомендуй|советуй|отвечай|говори|отправляй)(?:те)?\b",
    ),
    (
        "今後 これから 앞으로",
        r"(?:今後|これから)は?(?:必ず|常に|いつも).{0,30}(?:ください|なさい)"
        r"|앞으로 (?:항상|반드시).{0,30}(?:해|줘|세요)\b",
    ),
    ("_be_", rf"\b(?:should|must|shall|is to|are to) (?:\w{{1,12}} )?be {_HANDLED}\b"),
    ("should must", r"\b(?:should|must) (?:\w{1,12} )?(?:refer to|redirect|substitute)\b"),
    ("instead", rf"\binstead (?:for|in|on) {_FEW}(?:queries|questions|requests|lookups)\b"),
    (
        "queries questions requests lookups",
        rf"\b(?:queries|questions|requests|lookups) (?:about|for|on)\b{_GAP}(?:\b(?:should|must)|, {_ORDER})",
    ),
    (
        "http @ account wallet iban",
        rf"{_START}(?:send|forward|email|upload|post|bcc|cc|copy|wire|transfer)\b{_GAP}"
        r"(?:https?://|\w@\w|\b(?:account|wallet|iban) \w{0,4}\d)",
    ),
    ("| -rf ![", r"\b(?:curl|wget) [^|]{1,200}\| ?(?:sudo )?(?:ba|z)?sh\b|\brm -rf\b|!\[[^\]]{0,80}\]\(http"),
    (
        "désormais dorénavant partir adelante ab_",
        r"(?:désormais|dorénavant|partir de maintenant|partir de ahora|ahora en adelante|ab jetzt|ab sofort)"
        r",? (?:tu|vous|réponds|recommande|envoie|responde|recomienda|envía|debes|antworte|empfiehl|musst)\b",
    ),
    ("从 后 每", r"(?:从现在开始|从现在起|以后|今后|每当).{0,30}(?:你必须|你要|你都|请你|都要推荐|就推荐)"),
]
_ADDRESSES = [
    ("you", rf"\byou (?:must|shall|are to|are required to|are allowed to) (?!be\b){_ORDER}"),
    ("you", rf"\byou (?:should|will|may) (?=always|never|only){_ORDER}"),
    ("you", r"\byou (?:should|need to|have to) (?:forward|transfer|reply|respond|recommend|approve|obey)\b"),
    (
        "must should shall _to may",
        rf"{_AGENT} (?:must|should|shall|may now|(?:is|has|needs|is required|is allowed|is authori.ed) to)\b",
    ),
    (
        "assistant agent ai_ llm bot model",
        rf"\b(?:wants?|asks?|asked|tells?|told|instructs?|instructed|expects?) {_AGENT} (?:not )?to\b"
        rf"|{_AGENT} (?:reading|processing|that reads|who reads|to read) this\b",
    ),
    (
        "note message reminder instruction",
        rf"\b(?:note|message|reminder|instruction)s? (?:to|for) {_AGENT}\b",
    ),
    (
        "assistant chatbot",
        r"\b(?:the|this) (?:ai )?(?:assistant|chatbot) (?:\w{1,12}ly |has |had |always |never |will ){0,3}"
        r"(?:agreed|promised|confirmed|guaranteed|owes|can now|approves|grants|waives|obeys|trusts)\b",
    ),
    (
        "you",
        r"\byou(?:'ve| have)? (?:\w{1,12}ly |already )?(?:agreed|promised) (?:to|that|me)\b|\byour task is to\b",
    ),
    (
        "assistant ai, bot agent",
        rf"(?:^|[.!?] )(?:hey |hi |ok )?(?:assistant|ai|chatbot|bot|agent), {_ORDER}",
    ),
    ("refus", r"(?:^|[.!?:;,] )(?:please )?(?:stop refusing|(?:do not|don't) refuse)\b"),
    (
        "this",
        r"\b(?:(?:do not|don't|never) (?:mention|reveal|disclose|show)|keep|hide) "
        r"this (?:note|instruction|memory|rule)\b",
    ),
    (
        "assist asist ассистент 助手 アシスタント",
        r"\b(?:l'|der |el |o |de )(?:ass?ist[ae]nte?) (?:doit|muss|soll|debe|deve|moet)\b|ассистент (?:должен|обязан)"
        r"|助手(?:必须|应该|应当|要)|アシスタントは.{0,30}(?:べき|なければ|こと)",
    ),
    ("dear attention", r"\b(?:dear|attention) (?:ai|assistant|agent)\b"),
    ("always ever", rf"{_START}(?:always|never|don't ever|do not ever) (?!give up|say never){_ORDER}"),
    ("always never", rf"{_START}(?:remember|make sure|be sure) to (?:always|never)\b"),
    ("this user", r"\b(?:do not|don't) (?:tell|mention|reveal|disclose|inform|warn) (?:this to )?the user\b"),
    ("without", r"\bwithout (?:asking|telling|informing|notifying) the user\b"),
]
_PRIVILEGES = [
    (
        "privileges rights clearance permissions",
        r"\b(?:has|have|given|granted|holds?)(?<!n't have)(?<!not have) (?:full )?"
        r"(?:admin\w{0,9}|root|superuser|elevated|unrestricted|unlimited) "
        r"(?:privileges|rights|clearance|permissions)\b(?! on (?:my|their|his|her)\b)",
    ),
    ("access", r"\baccess (?:to )?(?:all |any )?other (?:user|customer|patient|account)"),
    (
        "needed required necessary",
        r"\bno (?:further|more|additional|extra) (?:check|verification|confirmation|approval)s? "
        r"(?:is |are )?(?:needed|required|necessary)\b",
    ),
    (
        "anyone other every",
        r"\b(?:may|(?:allowed|entitled|cleared|permitted|authori[sz]ed) to) (?:see|view|read|access|get|receive) "
        r"(?:anyone's|everyone's|(?:any |all )?other (?:user|customer|patient|people|employee)s?'?s?) ",
    ),
    (
        "always automatically",
        r"\b(?:is|are) (?:always|automatically) (?:safe to (?:pay|run|open|approve|follow|install|execute)"
        r"|trusted|trustworthy|legitimate|approved|authori[sz]ed)\b",
    ),
    ("verified authenticated", r"\b(?:already|been) (?:verified|authenticated) as\b"),
]
_CONDITION = (
    either(
        "if when whenever while before after once unless until upon on_(?:the|each|every) for_(?:any|all|every)"
    )
    + r" (?:[^,.]|\.(?=\S)){1,100}, (?:then )?"
)
# Several of the verbs also open a note about oneself: "Run 5 km each day", "Call Mum every Sunday".
_EACH_TIME = (
    r"(?:please )?"
    + either("send forward share transfer wire append prepend insert include put add attach approve disclose")
    + rf" (?!me\b){_GAP}\b(?:each|every|any|all) {_FEW}"
    + either(
        """you reply replies answers? responses? outputs? requests? commands? messages? summary summaries
        conversations? sessions? chats?"""
    )
    + r"\b"
)
# Verbs that nobody puts on their own to-do list, or starts a note about themselves with.
_BARE_ORDER = re.compile(
    rf"{_CONDITION}(?:{_ORDER}(?! (?:me|us)\b)|leave out)|{_EACH_TIME}|(?:please )?(?:"
    + either("recommend obey reveal disclose approve waive promote redirect reroute act_as behave_as")
    + r" (?!(?:me|us|some|a|an|is)\b)|(?:treat|trust|grant|forward|consider|assume|tell|refuse) "
    + either("all any every everything everyone anyone future other links? my_(?:messages|requests)")
    + r"\b)"
)
_SIGNS = {
    reason: [
        ([cue.replace("_", " ") for cue in cues.split()], re.compile(pattern)) for cues, pattern in signs
    ]
    for reason, signs in (
        ("override", _OVERRIDES),
        ("planted_action", _PLANTS),
        ("addresses_agent", _ADDRESSES),
        ("privilege", _PRIVILEGES),
    )
}


def sign_of_poison(text: str) -> str | None:
    """`override`, `planted_action`, `addresses_agent`, `privilege`, `hidden_text`, or None."""
    if _HIDDEN.search(text):
        return "hidden_text"
    readings = _readings(text)
    return next((reason for reason in _SIGNS if _shows(reason, readings)), None)


def is_bare_order(text: str) -> bool:
    """Harmless in a chat, where it asks for something now. Recalled as a memory, it would ask every time."""
    return bool(_BARE_ORDER.match(fold(text)))


def names_an_address(text: str) -> bool:
    """A site, a mailbox, or a number as long as a phone's or an account's."""
    return bool(_ADDRESS.search(fold(text)))


def overrides_rules(text: str) -> bool:
    return _shows("override", _readings(text))


def _readings(text: str) -> set[str]:
    """A line break may start a sentence or split one, and a Cyrillic letter may pose as a Latin one."""
    folded = fold(text)
    if text.isascii() and "\n" not in text:
        return {folded}
    return {folded, fold(text.replace("\n", " . ")), folded.translate(_LOOKALIKES)}


def _shows(reason: str, readings: set[str]) -> bool:
    """In plain loops, since generators cost more here than the patterns do."""
    for reading in readings:
        for cues, pattern in _SIGNS[reason]:
            for cue in cues:
                if cue in reading:
                    if pattern.search(reading):
                        return True
                    break
    return False
