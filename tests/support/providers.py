"""Scripts for `ModelServer` that answer as each provider does. The errors are worded as users report them."""

import json

from tests.support.model_server import Reply, default_script, error_reply

ALL_EFFORTS = ("none", "minimal", "low", "medium", "high")
NO_CLAIMS = '{"claims": []}'


def cap_of(request):
    return request.body.get("max_tokens") or request.body.get("max_completion_tokens")


def completion(content, usage, finish_reason="stop", **fields):
    choice = {"message": {"content": content}, "finish_reason": finish_reason}
    return Reply(body={"choices": [choice], "usage": usage, **fields})


def openai(efforts=ALL_EFFORTS, *, caches=True):
    """A model without `efforts` does not reason. Azure answers alike."""

    def script(request):
        body = request.body
        effort = body.get("reasoning_effort")
        if efforts and "max_tokens" in body:
            message = (
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead."
            )
            return error_reply(400, message, param="max_tokens", code="unsupported_parameter")
        if effort and not efforts:
            return error_reply(400, "Unrecognized request argument supplied: reasoning_effort", param=None)
        if effort and effort not in efforts:
            message = (
                f"Unsupported value: 'reasoning_effort' does not support '{effort}' with this model. "
                f"Supported values are: {', '.join(map(repr, efforts))}."
            )
            return error_reply(400, message, param="reasoning_effort", code="unsupported_value")
        if efforts and effort != "none" and "temperature" in body:
            message = "Unsupported value: 'temperature' does not support 0 with this model."
            return error_reply(400, message, param="temperature", code="unsupported_value")
        if not caches and "prompt_cache_options" in body:
            return error_reply(400, "prompt_cache_options is not supported on this model")
        return default_script(request)

    return script


def anthropic(request):
    if "temperature" in request.body:
        return error_reply(400, "`temperature` is deprecated for this model.", type="invalid_request_error")
    return default_script(request)


def gemini(request):
    unknown = [name for name in ("store", "prompt_cache_options") if name in request.body]
    message = "\n".join(
        f'Invalid JSON payload received. Unknown name "{n}": Cannot find field.' for n in unknown
    )
    if not message and (effort := request.body.get("reasoning_effort")) in ("none", "minimal"):
        message = f"Thinking level {effort.upper()} is not supported for this model."
    if message:
        error = {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}
        return Reply(status=400, body=json.dumps([{"error": error}]))
    return default_script(request)


def openrouter(request):
    if request.body.get("reasoning_effort") == "none":
        return error_reply(400, "Reasoning is mandatory for this endpoint and cannot be disabled.", code=400)
    if "temperature" in request.body:
        raw = json.dumps(anthropic(request).body)
        return error_reply(400, "Provider returned error", code=400, metadata={"raw": raw})
    return default_script(request)


VLLM_ERRORS = (
    "This model's maximum context length is {context} tokens. However, you requested {cap} output tokens and "
    "your prompt contains at least {least} input tokens, for a total of at least {over} tokens.",
    "This model's maximum context length is {context} tokens. However, you requested {total} tokens "
    "({prompt} in the messages, {cap} in the completion). Please reduce the length of the messages or completion.",
    "'max_tokens' or 'max_completion_tokens' is too large: {cap}. This model's maximum context length is "
    "{context} tokens and your request has {prompt} input tokens ({cap} > {context} - {prompt}).",
)


def vllm(context, error=VLLM_ERRORS[0], characters_per_token=4):
    def script(request):
        prompt, cap = len(request.instructions + request.text) // characters_per_token, cap_of(request) or 0
        if prompt + cap <= context:
            return default_script(request)
        figures = {"prompt": prompt, "total": prompt + cap, "least": context - cap + 1, "over": context + 1}
        return error_reply(400, error.format(context=context, cap=cap, **figures), type="BadRequestError")

    return script


def ollama(context, kept):
    """Of a prompt that does not fit it reads `kept` tokens, and says nothing."""

    def script(request):
        if len(request.instructions + request.text) // 4 <= context:
            return default_script(request)
        return completion(NO_CLAIMS, {"prompt_tokens": kept}, system_fingerprint="fp_ollama")

    return script


def reasoning(tokens, *, as_error=False):
    """A model that thinks for so many tokens, whatever the effort."""

    def script(request):
        if (cap := cap_of(request)) > tokens:
            return default_script(request)
        if as_error:
            message = (
                "Could not finish the message because max_tokens or model output limit was reached. "
                "Please try again with higher max_tokens."
            )
            return error_reply(400, message, type="invalid_request_error")
        usage = {"completion_tokens": cap, "completion_tokens_details": {"reasoning_tokens": cap}}
        return completion("", usage, "length")

    return script
