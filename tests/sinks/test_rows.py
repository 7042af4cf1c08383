"""What a reader holds of a point is all of its entry, and an engine that remembers a scope misses no write to it."""

from contextlib import closing

import msgspec

from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_sinks.qdrant import points
from afterword_sinks.qdrant.backend import Layout
from afterword_sinks.qdrant.embedded.edge import EdgeEngine
from afterword_sinks.qdrant.filters import Clause, OneOf
from afterword_sinks.qdrant.rows import Fields, Wanted
from tests.sinks.support import entry

SCOPE = Scope("acme", "u1")


def test_a_row_has_each_field_of_an_entry_with_its_default():
    def defaults(kind):
        return {each.name: each.default for each in msgspec.structs.fields(kind) if each.name != "keys"}

    wanted = defaults(Entry)
    del wanted["scope"], wanted["mentions"]
    assert wanted.items() <= defaults(Fields).items()


def test_a_scope_that_had_no_news_shows_the_next_write_and_another_generation(tmp_path):
    def write(collection, text, version):
        engine.create(collection, Layout(1, 1, "e", 2, "", ""))
        point = points.to_point(
            msgspec.structs.replace(entry(text, scope=SCOPE), version=version), [1.0, 0.0]
        )
        engine.upsert(collection, [point], Clause(must=[OneOf("status", ["current"])]))

    def since(version):
        return [each.fields.text for each in engine.rows("live", Wanted(SCOPE, version), 10, None).rows]

    with closing(EdgeEngine(tmp_path)) as engine:
        write("old", "Keeps bees", 1)
        write("new", "Keeps goats", 3)
        engine.alias("live", "old")
        assert [since(0), since(1), since(1), since(0)] == [["Keeps bees"], [], [], ["Keeps bees"]]
        write("old", "Keeps hens", 2)
        assert [since(1), since(2)] == [["Keeps hens"], []]
        engine.alias("live", "new")
        assert since(2) == ["Keeps goats"]
