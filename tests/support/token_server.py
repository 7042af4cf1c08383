"""An OAuth token server on loopback, which signs real JWTs for the client credentials grant."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from joserfc import jwt
from joserfc.jwk import ECKey

SECRET, AUDIENCE = "quillfern", "kafka"


class TokenServer(ThreadingHTTPServer):
    """Any client id with `SECRET` gets a token for that subject. Set `reply` to a status and a body to fail."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.key = ECKey.generate_key("P-256", {"kid": "1", "alg": "ES256", "use": "sig"})
        self.life_seconds, self.reply, self.forms, self.issued = 3600, None, [], []

    @property
    def jwks(self):
        return json.dumps({"keys": [self.key.as_dict(private=False)]})

    def settings(self, client_id="afterword"):
        return {
            "kafka_sasl_mechanism": "OAUTHBEARER",
            "kafka_oauth_token_url": f"http://127.0.0.1:{self.server_port}/token",
            "kafka_oauth_client_id": client_id,
            "kafka_oauth_client_secret": SECRET,
        }

    def answer(self, authorization, form):
        self.forms.append(form)
        client_id, _, secret = base64.b64decode(authorization.removeprefix("Basic ")).decode().partition(":")
        if self.reply:
            return self.reply
        if secret != SECRET or form["grant_type"] != "client_credentials":
            return 401, json.dumps({"error": "invalid_client", "error_description": f"{secret} is wrong"})
        now = int(time.time())
        claims = {"sub": client_id, "aud": form.get("audience", AUDIENCE), "iat": now}
        claims["exp"] = now + 1 + self.life_seconds
        self.issued.append(jwt.encode({"alg": "ES256", "kid": "1"}, claims, self.key))
        token = {"access_token": self.issued[-1], "token_type": "Bearer", "expires_in": self.life_seconds}
        return 200, json.dumps(token)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        status, body = self.server.answer(self.headers["Authorization"], form)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
