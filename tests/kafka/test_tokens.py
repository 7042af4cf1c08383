"""Getting and renewing tokens for Kafka. No broker is needed."""

import base64
import json
import os
from urllib.parse import parse_qs, urlsplit

import pytest

from afterword.errors import Misconfigured, Unavailable
from afterword_service.settings import Settings
from afterword_streams.backends.kafka.tokens import ClientCredentials, Tokens
from tests.support.token_server import SECRET, TokenServer

MSK = "b-1.chat.abc123.c2.kafka.eu-north-1.amazonaws.com:9098"


@pytest.fixture
def server():
    with TokenServer() as started:
        yield started


def connection(bootstrap="127.0.0.1:9092", **settings):
    return Settings(**settings).kafka_connection(bootstrap)


async def test_a_token_is_renewed_early_and_serves_through_an_outage_until_it_expires(server):
    server.life_seconds, now = 100, 1000
    source = ClientCredentials(server.settings()["kafka_oauth_token_url"], "afterword", SECRET)
    tokens = Tokens(source, clock=lambda: now)
    first = await tokens.valid_token()
    now += 74
    assert (await tokens.valid_token(), len(server.forms)) == (first, 1)
    now, server.reply = now + 2, (503, "")
    assert [await tokens.valid_token() for _ in range(5)] == [first] * 5
    assert len(server.forms) == 2 and "token server" in tokens.problem
    now += 24
    with pytest.raises(Unavailable, match="token server"):
        await tokens.valid_token()
    now, server.reply = now + 2, None
    assert await tokens.valid_token() == server.issued[1]
    tokens.refused()
    now += 2
    assert await tokens.valid_token() == server.issued[2]


async def test_the_scope_audience_and_extensions_are_sent(server):
    extensions = "logicalCluster=lkc-1, identityPoolId=pool-2,"
    asked = {"kafka_oauth_scope": "a b", "kafka_oauth_audience": "c", "kafka_oauth_extensions": extensions}
    made = connection(**server.settings(), **asked)
    token = await made.tokens.valid_token()
    assert server.forms == [{"grant_type": "client_credentials", "scope": "a b", "audience": "c"}]
    assert made.tokens.extensions() == {"logicalCluster": "lkc-1", "identityPoolId": "pool-2"}
    assert SECRET not in repr(made) and token not in repr(made)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ((401, json.dumps({"error": "invalid_client", "error_description": SECRET})), Misconfigured),
        ((400, json.dumps({"error": SECRET})), Unavailable),
        ((429, f"<html>{SECRET}"), Unavailable),
        ((200, json.dumps({"token": SECRET})), Unavailable),
        ((200, json.dumps({"access_token": SECRET, "expires_in": "soon"})), Unavailable),
    ],
)
async def test_a_failure_names_the_server_and_nothing_that_it_said(server, reply, error):
    server.reply = reply
    with pytest.raises(error, match=r"the token server at 127\.0\.0\.1") as caught:
        await connection(**server.settings()).tokens.valid_token()
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"kafka_oauth_client_secret": None}, "_CLIENT_SECRET"),
        ({"kafka_sasl_mechanism": None}, "OAUTHBEARER"),
        ({"kafka_sasl_password": "x"}, "_PASSWORD"),
        ({"kafka_oauth_extensions": "a=b\x01auth=c"}, "_EXTENSIONS"),
    ],
)
def test_settings_that_do_not_fit_together_are_named(server, change, named):
    with pytest.raises(Misconfigured, match=named):
        Settings(**server.settings() | change)


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Made-up credentials, and nowhere else to look for any."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


async def test_msk_gets_a_request_signed_for_its_region_over_tls(aws):
    made = connection(MSK, kafka_sasl_mechanism="aws_msk_iam")
    token = await made.tokens.valid_token()
    query = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "===").decode()).query)
    key, _, region, service, _ = query["X-Amz-Credential"][0].split("/")
    assert (key, region, service) == ("made-up", "eu-north-1", "kafka-cluster")
    assert (made.options["security_protocol"], made.options["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    assert await made.tokens.valid_token() is token
    with pytest.raises(Misconfigured, match="KAFKA_AWS_REGION"):
        connection(kafka_sasl_mechanism="AWS_MSK_IAM")
