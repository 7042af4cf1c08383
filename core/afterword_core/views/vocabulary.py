"""The English words that tell a name from another word, and say what it names."""

from afterword.views.records import EntityKind
from afterword_core.calendar_names import MONTHS, WEEKDAYS


def _words(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


def _table(**listings: str) -> dict[str, str]:
    return {word: name for name, listing in listings.items() for word in listing.split()}


RELATIONS = _table(
    mother="mother mom mum",
    father="father dad",
    grandmother="grandmother grandma granny",
    grandfather="grandfather grandpa",
    colleague="colleague coworker co-worker teammate",
    neighbour="neighbour neighbor",
    roommate="roommate flatmate",
    boss="boss manager",
    fiance="fiance fiancee",
    dog="dog puppy pup",
    cat="cat kitten",
) | {
    word: word
    for word in _words("""sister brother daughter son aunt uncle cousin niece nephew wife husband spouse partner
        girlfriend boyfriend friend doctor dentist therapist teacher mentor landlord horse rabbit parrot""")
}
"""Each word, and the one that stands for it."""

PETS = _words("dog cat horse rabbit parrot")
SEVERAL = _words("friend colleague neighbour cousin")
"""People have many of these, so "my friend" does not point to the one whose name is known."""

CIRCLES = _table(
    acquaintance="""friend colleague neighbour roommate boss doctor dentist therapist teacher mentor landlord
        wife husband spouse partner girlfriend boyfriend fiance"""
)
"""Relations that one person can hold together or in turn. Any other is a circle of its own."""

RELATION_ADJECTIVES = _words("older younger elder eldest oldest youngest big little twin best close good new")
HONORIFICS = _words("dr mr mrs ms prof")
PARTICLES = _words("of de da del van von der la bin al upon")
DETERMINERS = _words("a an the my our your his her their this that some any no")

MONTH_NAMES = _words("april may june august")
"""Months that are first names too. They name a person only beside a relation, as in "my sister May"."""

_CALENDAR = {*MONTHS, *WEEKDAYS, *(f"{day}s" for day in WEEKDAYS)} - MONTH_NAMES
NEVER_NAMES = (DETERMINERS | _CALENDAR) | _words("""
    i i'm i've i'll i'd me we we're we've we'll you you're he she it they they're them there here these those
    user users assistant ok okay oh yes yeah wow hi hey hello thanks please lol omg btw tv am pm redacted
    and but or so if as at in on to for from with by of about after before since when while what who how why
    where which also just now then today tomorrow yesterday last next every each all both not never always
    is are was were has have had do does did can could would should let everyone someone nobody everything
    mon tue tues wed thu thurs fri
""")

OPENERS = _words("""
    met went saw got took made bought read ran flew drove left won lost found told gave kept wrote sold spent
    began built ate love like hate prefer use visit call ask tell meet play watch favorite favourite
""")
"""Verbs that open a sentence and end in none of -s, -ed and -ing."""

ADVERBS = _words("still often once even already first later almost too very seldom again soon maybe ever")

ALSO_WORDS = _words("""
    will mark bill rose grace hope joy faith pat sue rob max ray dawn summer amber art jack frank nice bath
    reading mobile turkey china apple orange shell target slack zoom notion teams windows go rust swift us
""")
"""Names that mean something else in lower case."""

PERSON_VERBS = _words("""
    lives lived works worked moved loves likes hates said says told studies studied married wants thinks
    visited turned teaches plays prefers speaks owns joined enjoys
""")
PERSON_CUES = _words("met meet meets meeting married dating told asked")
MEETINGS = _words("lunch dinner coffee drinks lives live living trip chat talk talked spoke call out")
"""Before "with", these make what follows a person."""

PLACE_CUES = _words("""
    live lives lived living moved move moves moving relocated based born up trip travel travels traveled
    travelled travelling traveling flew fly flying flight staying stayed holiday vacation is am
""")
WORK_CUES = _words("work works worked working job employed intern studies studied")

VALUE_KINDS: dict[str, EntityKind] = {
    **dict.fromkeys(_words("home hometown city country birthplace location destination"), "place"),
    **dict.fromkeys(_words("employer company school university"), "organisation"),
}
"""By the last word of an attribute, what its value names."""
