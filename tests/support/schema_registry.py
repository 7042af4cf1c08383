"""A schema registry on loopback, with the routes that confluent-kafka's serialisers and Afterword use."""

import contextlib
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Registry:
    def __init__(self):
        self.schemas, self.subjects, self.reads = {}, {}, []
        self.status = None
        """If set, the answer to every request."""
        self.authorization = None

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

    def answer(self, path, body):
        match path:
            case ["subjects", subject, *_] if body:
                return self.register(subject, body)
            case ["subjects", subject, "versions", version]:
                return self._described(subject, int(version))
            case ["schemas", "ids", id]:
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
            try:
                parts = [unquote(each) for each in path.strip("/").split("/")]
                status, answer = 200, registry.answer(parts, sent and json.loads(sent))
            except LookupError:
                status, answer = 404, {"error_code": 40403, "message": "Schema not found"}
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
