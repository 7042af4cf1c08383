"""What a query asks for, apart from its topic. It is learned from model-written samples.

A ridge regression gives each intent a direction. It reads the query's vector, which serves any language that the
embedder reads, and its form: those of its words and pairs of words that several samples share. A vector alone goes
mostly by topic. A lean only weighs what is found, so a wrong one hides nothing.
"""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from afterword.ports import Embedder
from afterword.text import normalise
from afterword_sinks.qdrant.collection import Collection

_SAMPLES = {
    "overview": """Tell me about myself | What do you know about me? | What do you remember about me?
        | Who am I? | Describe me | Summarise my profile""",
    "resume": """Continue where we left off | Where were we? | Let's pick up from last time
        | Carry on from our last chat | What were we working on last time? | Back to what we were doing
        | What did we talk about last? | Can we resume our previous conversation? | Let's keep going""",
    "chat": """What did we talk about on Monday? | Summarise our conversations about the garden
        | Recap everything we have discussed on my thesis | What was our chat in May about?
        | Give me an overview of what we covered about the move | Which topic came first, and what followed?
        | Give me a timeline of my job search so far | I need a summary of how my diet has gone over time
        | Summarise how my training has changed since spring | Sum up our chats on the wedding
        | In what order did I raise the issues with the flat? | List the topics I raised, in order
        | How have my views on remote work changed over time? | What have we discussed about the dog?""",
    "reply": """What was the poem you wrote for me? | Which laptop did you recommend?
        | Remind me of the steps you gave me | What did you suggest for my knee?
        | You told me about a hotel earlier | Show me the query you came up with
        | What was your advice on the lease? | Remind me which films you recommended to me
        | How did you work out my tax bill? | How did you fix my script? | Which way did you propose for the move?
        | What method did you recommend for the stain? | How did you help me with the speech?""",
    "amount": """How many times have I been swimming? | How much did I spend on repairs in total?
        | How many plants do I own? | What do my three invoices add up to?
        | How long was it between the interview and the offer? | By how much did my score go up?""",
    "fact": """What is my name? | Where am I? | Tell me about my job | Do you remember my birthday?
        | When did Tom sell his boat? | What did Priya's sister study? | Have I ever been to Peru?
        | Which bank did I choose? | Why did she leave the choir? | What happened last month?
        | Where are we staying in June? | When is the concert?
        | Have I ever tried sushi? | Did I say why I left? | What did I say about my landlord?
        | Which phone did I end up buying? | What is my current address? | When did I start running?""",
    "": """Tell me a joke | Book me a table for Friday | Can you recommend a good laptop? | Hello
        | Write me a letter to the council | What should I cook tonight? | How do I fix a leaking tap?
        | Explain how vaccines work | Suggest some things to do in Lisbon | Summarise this article
        | I'm thinking of learning the piano | What are the best ways to save for a house?
        | How many ounces are in a pound? | Who invented the radio? | Which hotel would you suggest?
        | Can you help me plan my week? | I want to start running. What are some good shoes?
        | I need to get my car fixed. How should I go about it? | Can you suggest some films for me?
        | Can you explain how a mortgage works? | Give me some ideas for a party | What should I do about my boss?""",
}
_TEXTS = [(intent, text.strip()) for intent, texts in _SAMPLES.items() for text in texts.split("|")]
_OWNERS = np.array([intent for intent, _ in _TEXTS])
_DAMPING = 0.5
_STEM_LETTERS = 6
_CHANCE, _CLEAR = 0.2, 0.5
"""The fits at which a lean is 0 and 1."""


class Intents(NamedTuple):
    """Each lean is from 0 to 1."""

    nearest: str = ""
    nearness: float = 0.0
    """The intent of the sample that is most like the whole query, and their cosine."""
    resume: float = 0.0
    """To go on with the last chat."""
    chat: float = 0.0
    """What was talked about, and in what order."""
    reply: float = 0.0
    """What the assistant gave."""
    amount: float = 0.0
    """A count or a sum."""
    fact: float = 0.0
    """Something else that was told."""

    @property
    def recalls(self) -> float:
        """How far it asks about what is known, and not for a new task."""
        return max(self.chat, self.reply, self.amount, self.fact)

    @property
    def is_new_task(self) -> float:
        """How far the user's lasting facts matter more than what was talked about."""
        return 1 - max(self.recalls, self.resume)

    @property
    def resumes(self) -> bool:
        return self.resume > 0.5 and self.nearest in ("resume", "chat")


def _features(text: str) -> set[str]:
    words = [word[:_STEM_LETTERS] for word in normalise(text).split()]
    return {*words, *map(" ".join, pairwise(["", *words]))}


_SHARED = Counter(each for _, text in _TEXTS for each in _features(text))
_FORMS = {form: at for at, form in enumerate(sorted(each for each, count in _SHARED.items() if count > 1))}


def _form(text: str) -> NDArray[np.float64]:
    held, found = [_FORMS[each] for each in _features(text) if each in _FORMS], np.zeros(len(_FORMS))
    found[held] = max(1, len(held)) ** -0.5
    return found


class _Compass:
    def __init__(self, vectors: NDArray[np.float64]) -> None:
        self._vectors = vectors
        samples = np.hstack([vectors, [_form(text) for _, text in _TEXTS]])
        self._centre = samples.mean(axis=0)
        spread = samples - self._centre
        wanted = np.array([name == _OWNERS for name in Intents._fields[2:]], dtype=np.float64)
        self._usual = wanted.mean(axis=1)
        alike = spread @ spread.T
        damped = alike + np.eye(len(alike)) * max(_DAMPING * alike.diagonal().mean(), 1e-9)
        self._ways = np.linalg.solve(damped, wanted.T - self._usual).T @ spread

    def read(self, query: str, vector: NDArray[np.float64]) -> Intents:
        cosines = self._vectors @ vector
        fits = self._ways @ (np.concatenate([vector, _form(query)]) - self._centre) + self._usual
        leans = (min(max((fit - _CHANCE) / (_CLEAR - _CHANCE), 0.0), 1.0) for fit in fits.tolist())
        nearest = cosines.argmax()
        return Intents(_TEXTS[nearest][0], float(cosines[nearest]), *leans)


_compasses: WeakKeyDictionary[Embedder, dict[str, _Compass]] = WeakKeyDictionary()


async def intents_of(collection: Collection, query: str, vector: list[float]) -> Intents:
    """The samples are embedded once in a process."""
    known, prefix = _compasses.setdefault(collection.embedder, {}), collection.layout.query_prefix
    if prefix not in known:
        known[prefix] = _Compass(np.array(await collection.embed_queries([text for _, text in _TEXTS])))
    return known[prefix].read(query, np.array(vector))
