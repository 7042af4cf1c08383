"""The examples that `/docs` shows."""


async def test_every_route_has_an_example_that_it_accepts(api):
    for path, operations in api.app.openapi()["paths"].items():
        for method, operation in operations.items():
            needed = [
                each for each in operation.get("parameters", ()) if each["required"] or "example" in each
            ]
            given = {
                place: {each["name"]: each["example"] for each in needed if each["in"] == place}
                for place in ("path", "query")
            }
            body = operation.get("requestBody")
            example = body and body["content"]["application/json"]["example"]
            reply = await api.http.request(
                method, path.format(**given["path"]), params=given["query"], json=example
            )
            # The example's memory does not exist, and this server has no key to make a token with.
            assert reply.is_success or reply.json()["reason"] in ("unknown_memory", "no_keys"), (method, path)
