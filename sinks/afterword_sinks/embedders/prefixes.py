"""The words that some embedders were trained to see before a query and before a passage."""

import re

_SEARCH_TASK = "Represent this sentence for searching relevant passages: "
_INSTRUCTED = "Instruct: Given a request, retrieve what is known about the user that bears on it\nQuery: "

# From each family's model card. The first match counts.
_FAMILIES = {
    r"\be5-(?:\w+-)+instruct|\bqwen3-embedding": (_INSTRUCTED, ""),
    r"\be5-(?:small|base|large)": ("query: ", "passage: "),
    r"\bnomic-embed-text": ("search_query: ", "search_document: "),
    r"\bembeddinggemma": ("task: search result | query: ", "title: none | text: "),
    r"\barctic-embed(?:2|-\w+-v2)": ("query: ", ""),
    r"\barctic-embed|\bmxbai-embed-large|\bbge-(?:small|base|large)-en": (_SEARCH_TASK, ""),
}


def prefixes_for(embedder: str) -> tuple[str, str]:
    """For a query and for a passage, by the embedder's name. A plug-in gets its texts as they are."""
    if not embedder.startswith("plugin:"):
        for family, prefixes in _FAMILIES.items():
            if re.search(family, embedder, re.IGNORECASE):
                return prefixes
    return "", ""
