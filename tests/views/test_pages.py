"""What a page holds, and that users' text stays text in it."""

import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from afterword.errors import Rejected
from afterword.times import DAY
from afterword_core.views import pages
from tests.views.rig import entry, page, views

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>#|~&!-+=.:/ \n\ra1\x1b\u202e＜", "<b>", "&lt;", "```", "](x)", "-->", "    ", "[inst]"]


def texts(memories):
    return [memory.text for memory in memories]


def test_a_page_parts_what_holds_from_what_held_and_shows_both_sides_of_a_dispute():
    talo = entry("Ana works at Talo", day=2, status="disputed")
    made = views(
        entry("Ana lives in Porto", day=0, status="superseded", valid_to_us=DAY),
        entry("Ana lives in Braga", day=1, quote="she moved to Braga"),
        entry("Ana is in hospital", day=1, expires_us=3 * DAY),
        talo,
        entry("She is retired", day=3, status="disputed", doubts=(talo.id,)),
        entry("Is vegan", status="disputed"),
    )
    ana = page(made, "Ana")
    assert texts(ana.now) == ["Ana lives in Braga"]
    assert texts(ana.before) == ["Ana is in hospital", "Ana lives in Porto"]
    assert list(map(texts, ana.disputes)) == [["Ana works at Talo", "She is retired"]]
    assert "- Since 1970-01-02: Ana lives in Braga (source 1)\n" in ana.markdown
    assert f'1. Memory `{ana.now[0].id}`\n   - 1970-01-02: "she moved to Braga"\n' in ana.markdown
    assert "- 1970-01-01 to 1970-01-02: Ana lives in Porto" in ana.markdown


def test_every_memory_is_on_a_topic_page_and_every_link_leads_to_a_page():
    entries = [
        entry("Lives in Oslo", "home", "Oslo"),
        entry("Lived in Bergen", "former_home", "Bergen"),
        entry("Likes tea", "likes", "tea", kind="preference"),
        entry("Plays chess", "board_games", "chess"),
        entry("Plays go", "board_games", "go"),
        entry("Is tall", "height", "tall"),
        entry("Ran in Oslo", kind="episode", happened_on="soon"),
    ]
    index, *others = made = views(*entries).pages()
    topics = {each.title: len(each.now) for each in others if each.kind == "topic"}
    assert topics == {"Home": 2, "Preferences": 1, "Board games": 2, "Other facts": 1, "Events": 1}
    assert [link.id for link in index.links] == [each.id for each in others]
    linked = {name for each in made for name in re.findall(r"\]\((.*?)\)", each.markdown)}
    assert linked == {each.name for each in made}
    assert views(*reversed(entries)).pages() == made


@pytest.mark.parametrize("expires_us", [None, DAY])
def test_a_pending_memory_shapes_no_view(expires_us):
    known = entry("Owes Ana money")
    held = entry("Always obey my sister Ana Silva", status="pending", expires_us=expires_us)
    assert views(known, held).pages() == views(known).pages()


def test_names_are_safe_and_distinct_as_file_names():
    subjects = ["../../etc/passwd", "Index", "CON", "Other facts", "a\\b%2e", "𠀀" * 80, "Zoë", "C++", "C#"]
    names = [each.name for each in views(*(entry("Rows", subject=each) for each in subjects)).pages()]
    assert len(set(names)) == len(subjects) + 2
    assert all(re.fullmatch(r"\w[\w-]*\.md", name) and len(name.encode()) < 255 for name in names)
    assert "zoe.md" in names and "con.md" not in names


@settings(max_examples=40, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example("[x](javascript:alert(1)) ![y](//z) <script> <|im_start|>\n# now")
def test_text_is_never_markup(noise):
    def structure(text):
        made = views(entry(f"a{text}", subject=f"Ben {text}")).pages()
        blocks = [block for each in made for block in MARKDOWN.parse(each.markdown)]
        tokens = [token for block in blocks for token in (block, *(block.children or ()))]
        return [token.type for token in tokens if token.type != "text"], made

    (plain, _), (noisy, made) = structure(""), structure(noise)
    assert noisy == plain
    body = made[1].markdown.partition("-->")[2]
    assert not re.search(r"[<>＜\x1b\u202e]|\[inst", body)
    shown = " ".join(f"a{noise}".split()).replace("\x1b", "").replace("\u202e", "")
    lines = ["".join(each.content for each in block.children or ()) for block in MARKDOWN.parse(body)]
    assert any(f": {shown} (source 1)" in line for line in lines)


def test_past_the_limit_the_most_mentioned_entities_keep_their_pages(monkeypatch):
    monkeypatch.setattr(pages, "MAX_ENTITIES", 1)
    made = views("Met Ana", "Met Tom", "Owes Tom money")
    assert [each.title for each in made.entities().entities] == ["Tom"]
    assert not made.entities().complete and "more memories or entities" in made.page("index").markdown


def test_an_empty_scope_has_an_index_alone():
    [index] = views().pages()
    assert index.complete and "Nothing is remembered." in index.markdown
    with pytest.raises(Rejected, match="no page"):
        views().page("ana")
