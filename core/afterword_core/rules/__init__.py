"""The rules that decide what a user's memories are. Nothing here reads a store, a log or a clock.

A memory is never edited. What is kept is a set of *mentions*: dated acts about a fact, such as "said on
2 March that she lives in Berlin" or "asked on 9 March to forget it". `afterword_core.entries` has a type for each
act. The memories are computed from that set by one pure function, `derive.derive`. A mention's id comes from the turn
or command behind it, and mentions are sorted by when they were said. So a record that is delivered twice adds
nothing, and one that arrives late has the effect that it would have had on time.

Mentions refer to each other by *keys*, which are hashes (`keys.py`). Two statements with the same fact key
are about one fact. Facts with the same *slot* key, such as two homes of one person, cannot hold together. A verdict
on two facts is a `Link`, and outranks their slot. Because keys hold no text, a forget can go on naming a fact after
the fact's words are gone.

`derive` takes four steps.

1. It sets aside the claims that wait for approval, so that they affect nothing (`marks.Reviews`).
2. It walks through the rest in order of time (`timeline.py`). A statement opens an *interval* for its fact,
   or joins the one that is open. It closes the open intervals of the facts that it excludes. A retraction, a
   correction or a forget closes intervals too. Two that conflict both stay open, and are *disputed*.
3. It takes the text out of the statements that were forgotten or rejected (`marks.Removals`), out of those that say
   the same (`echoes.py`), and out of any summary made from them (`grounds.py`). They keep their place in time, so
   forgetting a new home does not bring the old one back. Their words also leave the quotes that stay (`quotes.py`).
   A memory that has the same words and says more is only hidden.
4. It turns each interval into an `Entry`, the stored form of a memory, which carries the interval's statements and
   their links. An open interval is a current memory, and a closed one is history. `wording.py` gives its text.

There is no other store of mentions. To add some, a caller reads the entries that bear on them, then the
entries that bear on those, until there are no more. `mentions.wants` and `mentions.suspects` give the keys to
look up, and `mentions.offers` the keys that an entry is found by. `changes.add` then derives that part of the
user's memories again, and returns the entries that differ.

The remaining modules only make mentions: `decisions.py` from a user's commands, `forget_requests.py` from a request
in words, `imports.py` from an export, and `tending.py` from the upkeep whose work `survey.py` lists. `disputes.py`
makes links from verdicts on the pairs that `candidates.py` chooses, and `unjudged.py` gives those verdicts where no
model does. `merging.py` brings one user's mentions into another's keys. `withdrawal.py` takes out those of an edited
or deleted turn, and `readings.py` swaps those of a turn for another extractor's.
"""
