import json

import msgspec
import pytest

from afterword_core.metrics import REGISTRY
from afterword_extractors.llm.usage import Price, Usage, usage_of
from tests.extractors.rig import serving
from tests.support.events import session
from tests.support.model_server import default_script
from tests.support.providers import completion
from tests.support.stack import running, scripted

PLAIN = {"prompt_tokens": 1000, "completion_tokens": 300}
DETAILED = PLAIN | {
    "total_tokens": 1300,
    "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 100},
    "completion_tokens_details": {"reasoning_tokens": 200},
}


@pytest.mark.parametrize(
    ("stated", "usage"),
    [
        (DETAILED, Usage(1000, 300, reasoning=200, cached=600, cache_write=100)),
        (PLAIN | {"total_tokens": 1800}, Usage(1000, 800, reasoning=500)),
        (PLAIN | {"cache_read_input_tokens": 7, "cache_creation_input_tokens": 9}, Usage(1000, 300, 0, 7, 9)),
        (PLAIN | {"prompt_tokens_details": None, "completion_tokens_details": []}, Usage(1000, 300)),
        (PLAIN | {"prompt_tokens_details": {"cached_tokens": 5000}}, Usage(1000, 300, cached=1000)),
    ],
)
def test_each_servers_usage_is_read(stated, usage):
    assert usage_of(msgspec.Raw(json.dumps(stated).encode())) == usage


def test_a_cache_write_costs_a_premium_unless_it_has_a_price():
    assert Price(1, 8).nanodollars(1000, 0, cache_write=1000) == 1_250_000
    assert Price(1, 8, cache_write=2).nanodollars(1000, 0, cache_write=1000) == 2_000_000


def test_an_estimate_assumes_the_use_of_the_cache_so_far():
    counts = {"tokens:prompt": 1000, "token_details:cached": 500}
    assert Price(2, 8, cached=1).as_used(counts) == Price(1.5, 8)
    assert Price(2, 8, cached=1).as_used({}).nanodollars(1, 0) == 2000


async def test_no_prompt_is_written_to_the_cache():
    async with serving() as rig:
        await rig.extract("I row")
    body = rig.server.requests[0].body
    assert body["prompt_cache_options"] == {"mode": "explicit"}
    assert "prompt_cache_breakpoint" not in json.dumps(body)


async def test_status_and_metrics_count_each_kind_of_token_once_at_its_price(tmp_path, model):
    def cached():
        labels = {"purpose": "extract", "kind": "cached"}
        return REGISTRY.get_sample_value("afterword_model_token_details_total", labels)

    model.script, before = lambda request: completion(default_script(request).content, DETAILED), cached()
    settings = {
        "prices": {"scripted": {"prompt": 1, "completion": 8, "cached": 0.1}},
        "model_reasoning_effort": "low",
        "model_extra_body": {"seed": 7},
        "model_extra_headers": {"x-team": "bees"},
    }
    async with running(tmp_path, **scripted(model), **settings) as stack:
        await stack.feed(session("I keep bees."))
        status = await stack.status()
    assert status.model_tokens == {"prompt": 1000, "completion": 300}
    assert status.model_token_details == {"reasoning": 200, "cached": 600, "cache_write": 100}
    assert status.model_cost_dollars == pytest.approx((300 + 60 + 125 + 2400) / 1e6)
    assert cached() - before == 600
    request = next(each for each in model.requests if each.purpose == "extract")
    assert (request.body["reasoning_effort"], request.body["seed"]) == ("low", 7)
    assert request.headers["x-team"] == "bees"
