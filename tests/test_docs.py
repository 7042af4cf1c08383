"""The docs name what the code declares."""

import json
import re

import pytest

from afterword_core import metrics
from afterword_service.operations.interfaces import TYPES, json_schema
from afterword_service.settings import Settings
from tests.support.cli import ROOT

REFERENCE = ROOT / "docs" / "reference"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_metrics_page_lists_every_metric_with_its_labels():
    metrics.publish_for("acme", {}, turns=1)
    declared = {
        each._name + "_total" * (each._type == "counter"): list(each._labelnames)
        for each in vars(metrics).values()
        if hasattr(each, "_labelnames") and not isinstance(each, type)
    }
    *counters, waiting = metrics.TENANTS.collect()
    declared |= {each.samples[0].name: list(each.samples[0].labels) for each in counters}
    listed = re.findall(r"(?m)^(afterword_\w+)\{?([\w,]*)", (REFERENCE / "monitoring.md").read_text())
    assert {name: labels.split(",") if labels else [] for name, labels in listed} == declared | {
        waiting.name: ["stage", "tenant", "reason"]
    }


def test_every_setting_is_documented():
    text = "".join(page.read_text() for page in PAGES).lower()
    assert [
        name for name in Settings.model_fields if not re.search(rf"[`\[](afterword_)?{name}\b", text)
    ] == []


@pytest.mark.parametrize("name", TYPES)
def test_the_published_schemas_are_those_of_the_code(name):
    assert json.loads((ROOT / "docs" / "schemas" / f"{name}.json").read_text()) == json.loads(
        json.dumps(json_schema(name))
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]
