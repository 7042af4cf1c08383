"""A schema registry on loopback, with the routes that confluent-kafka's serialisers and Afterword use.

Its refusals follow Apicurio's `SchemaFormatService` and Confluent's API reference.
"""

import contextlib
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class Registry:
    def __init__(self):
        self.schemas, self.subjects, self.reads = {}, {}, []
        self.status = None
        """If set, the answer to every request."""
        self.authorization = None
        self.forbidden = set()
        """Paths that the login may not read."""
        self.contexts = {}
        """By subject, the schemas of a context other than the default one."""

    def register(self, subject, body):
        body = {name: body[name] for name in ("schema", "schemaType", "references") if name in body}
        id = next((id for id, each in self.schemas.items() if each == body), len(self.schemas) + 1)
        self.schemas[id] = body
        versions = self.subjects.setdefault(subject, [])
        versions += [id] * (id not in versions)
        return self._described(subject, versions.index(id) + 1)

    def _described(self, subject, version):
        id = self.subjects[subject][version - 1]
        return self.schemas[id] | {
            "id": id,
            "guid": str(uuid.UUID(int=id)),
            "subject": subject,
            "version": version,
        }

    def answer(self, path, body, subject=None):
        match path:
            case ["subjects", subject, *_] if body:
                return self.register(subject, body)
            case ["subjects", subject, "versions", version]:
                return self._described(subject, int(version))
            case ["schemas", "ids", id]:
                if subject in self.contexts:
                    return self.contexts[subject][int(id)]
                if subject and int(id) not in self.subjects.get(subject, ()):
                    raise KeyError
                return self.schemas[int(id)]
            case ["schemas", "guids", guid]:
                return self.schemas[uuid.UUID(guid).int]
            case ["schemas", "types"]:
                return ["AVRO", "JSON", "PROTOBUF"]
        raise KeyError


@contextlib.contextmanager
def schema_registry():
    registry = Registry()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, sent = urlsplit(self.path).path, self.rfile.read(int(self.headers["Content-Length"] or 0))
            registry.reads += [path] * (not sent)
            query = {name: each for name, [each] in parse_qs(urlsplit(self.path).query).items()}
            try:
                parts = [unquote(each) for each in path.strip("/").split("/")]
                status, answer = 200, registry.answer(parts, sent and json.loads(sent), query.get("subject"))
            except LookupError:
                status, answer = 404, {"error_code": 40403, "message": "Schema not found"}
            if query.get("format") == "serialized" and answer.get("schemaType", "AVRO") == "AVRO":
                status, answer = 400, {"message": "Invalid format 'serialized' for AVRO schema"}
            if path in registry.forbidden:
                status, answer = 403, {"error_code": 40301, "message": "User is denied operation"}
            if registry.authorization not in (None, self.headers["Authorization"]):
                status = 401
            body = json.dumps(answer).encode()
            self.send_response(registry.status or status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        registry.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield registry
        finally:
            server.shutdown()
