"""A scope's history, applied the way the consolidator applies it: a round at a time, through a `Workspace`."""

from collections import Counter
from itertools import count

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim, Evidence, Scope
from afterword.times import DAY
from afterword_core.records import Command, Erasure, Extraction
from afterword_core.rules.mentions import mentions_of
from afterword_streams.consolidate.amending import withdraw
from afterword_streams.consolidate.commands import apply_command, sweep_expired
from afterword_streams.consolidate.extractions import Job, apply_extraction, settle_by_rules
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.generations import Generations
from afterword_streams.log.topics import Topics
from tests.support.memory_store import MemoryStore

SCOPE = Scope("acme", "u1")
POLICY = Policy()


def said(day, text, attribute="", value="", *, turn=None, quote=None, until=None, **fields):
    """A claim from a session of its own. `until` is the day on which it expires."""
    turn, at_us = turn or f"{day} {text}", int(day * DAY)
    evidence = Evidence(turn, quote or f"turn {turn}"[::-1], at_us, at_us, turn, turn)
    expires_us = None if until is None else int(until * DAY)
    return Claim(text, evidence, attribute=attribute, value=value, expires_us=expires_us, **fields)


def home(day, city, **fields):
    return said(day, f"Lives in {city}", "home", city, **fields)


def at_once(coroutine):
    """Nothing in a `MemoryStore` waits, so no event loop is needed."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    raise AssertionError("the coroutine waited")


def without_keys(entries):
    return {replace(each, version=0, keys=()) for each in entries if each.mentions}


def erased_until(until_us):
    ledger = LogLedger(None, Generations(None, Topics("test")))
    ledger.note(Erasure(SCOPE.tenant_id, SCOPE.user_id, until_us))
    return ledger


class History:
    def __init__(self, *claims, store=None):
        self.store, self.written, self._numbers = store or MemoryStore(), 0, count(1)
        self.extract(*claims)

    def round(self, work):
        workspace = Workspace(self.store, SCOPE)
        counts = at_once(work(workspace))
        version = next(self._numbers)
        at_once(self.store.write([replace(each, version=version) for each in workspace.writes.values()]))
        self.written += len(workspace.writes)
        return +counts

    def extract(self, *windows):
        """Each window is a claim or a list of them."""
        counts = Counter()
        for window in windows:
            claims = window if isinstance(window, list) else [window]
            job = Job(0, Extraction("w", 0, SCOPE, claims, {}, 0), mentions_of(SCOPE, claims, POLICY))
            counts += self.round(lambda workspace, job=job: apply_extraction(workspace, job, False, []))
        return counts

    def add(self, mentions):
        return self.round(lambda workspace: workspace.add(mentions))

    def command(self, day, action, memory=None, content="", origin="user"):
        at_us, memory_id = int(day * DAY), memory.id if memory else ""
        id = f"{day} {action} {memory_id} {content}"
        command = Command(id, SCOPE, action, at_us, at_us, 0, content, memory_id, origin)

        async def apply(workspace):
            counts = await apply_command(workspace, command, POLICY, 1, [])
            await settle_by_rules(workspace, awaits_model=False)
            return counts

        return self.round(apply)

    def erase(self, day):
        return self.round(lambda workspace: withdraw(workspace, erased_until(int(day * DAY))))

    def sweep(self, day, **policy):
        return self.round(lambda workspace: sweep_expired(workspace, Policy(**policy), int(day * DAY)))

    @property
    def entries(self):
        return at_once(self.store.entries(SCOPE))

    def memories(self, *statuses, day=0):
        views = (each.view(int(day * DAY)) for each in self.entries if each.status != "removed")
        chosen = [each for each in views if not statuses or each.status in statuses]
        return sorted(chosen, key=lambda each: (each.valid_from, each.text, each.id))

    def texts(self, status="current", day=0):
        return [each.text for each in self.memories(status, day=day)]

    def the(self, text):
        """The latest memory with that text."""
        return [each for each in self.memories() if each.text == text][-1]

    def spans(self):
        """Each memory's text, and the days on which it began and ended."""

        def day(moment):
            return moment and moment.timestamp() / 86400

        return [(each.text, day(each.valid_from), day(each.valid_to)) for each in self.memories()]
