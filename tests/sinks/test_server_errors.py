import pytest

from afterword.errors import Misconfigured, Unavailable
from afterword_sinks.qdrant.catalog import server_catalog
from tests.sinks.support import WordEmbedder, http_server


async def test_an_unreachable_server_is_one_line_without_credentials(refusing_url):
    async with server_catalog(refusing_url.replace("//", "//me:hunter2@"), "sesame", "test") as catalog:
        with pytest.raises(Unavailable) as caught:
            await catalog.create(1, WordEmbedder(), "log")
    assert str(caught.value) == f"cannot reach Qdrant at {refusing_url} (ConnectError)"


@pytest.mark.parametrize(
    ("version", "status", "error", "message"),
    [
        ("1.18.3", 200, Misconfigured, "version 1.18.3; Afterword needs 1.19"),
        ("1.19.0", 401, Misconfigured, "refused the API key"),
        ("1.19.0", 429, Unavailable, "busy or down"),
        ("1.19.0", 507, Unavailable, "quota of disk or memory"),
        ("2.0.0-dev", 503, Unavailable, "busy or down"),
    ],
)
async def test_a_refusal_says_whether_to_wait_or_to_stop(version, status, error, message):
    def answer(path, _):
        return (200, {"title": "qdrant", "version": version}) if path == "/" else (status, {})

    with http_server(answer) as url:
        async with server_catalog(url, "sesame", "test") as catalog:
            with pytest.raises(error, match=message):
                await catalog.live_generation()


@pytest.mark.parametrize("status", [200, 404])
async def test_another_service_at_the_url_is_misconfigured(status):
    with http_server(lambda *_: (status, {"hello": "world"})) as url:
        async with server_catalog(url, None, "test") as catalog:
            with pytest.raises(Misconfigured, match="check the URL"):
                await catalog.live_generation()


@pytest.mark.parametrize("url", ["", "qdrant", "ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_a_malformed_url_is_misconfigured(url):
    with pytest.raises(Misconfigured, match="Qdrant URL"):
        server_catalog(url, None, "test")
