"""What a policy needs of the deployment's own settings. A policy only names things, and the settings define them."""

from typing import TYPE_CHECKING, NamedTuple

from afterword.policy import Policy

if TYPE_CHECKING:
    from afterword_service.settings import Settings


class Needs(NamedTuple):
    extractor: str | None
    models: tuple[str, ...]
    endpoint: str | None
    prices: bool

    @classmethod
    def of(cls, policy: Policy) -> "Needs":
        models = (policy.model, policy.arbiter_model or policy.model) if policy.model else ()
        return cls(policy.extractor, models, policy.endpoint, policy.daily_dollars is not None)


def named_extractors(settings: "Settings") -> set[str]:
    """The only plug-ins that are ever loaded, and so the only ones that a change at run time may name."""
    return {each.extractor for each in settings.every_policy if each.extractor}


def unmet(needs: Needs, settings: "Settings") -> str | None:
    if needs.extractor and needs.extractor not in named_extractors(settings):
        return f"the settings name no extractor {needs.extractor}"
    if needs.endpoint and needs.endpoint not in settings.endpoints:
        return f"the settings have no [endpoints.{needs.endpoint}]"
    if needs.models and not (needs.endpoint or settings.has_default_endpoint):
        return "a model is set, so OPENAI_API_KEY or OPENAI_BASE_URL must be set too"
    for model in needs.models if needs.prices else ():
        if model not in settings.prices:
            return f"a budget in dollars needs the price of {model} in AFTERWORD_PRICES"
    return None


def missing_key(needs: Needs, settings: "Settings") -> str | None:
    """Apart from `unmet`, because only a process that calls the endpoint needs its key."""
    endpoint = settings.endpoints.get(needs.endpoint or "")
    if needs.models and endpoint and endpoint.api_key_variable and not endpoint.key():
        return f"{endpoint.api_key_variable}, the key of the endpoint {needs.endpoint}, is not set"
    return None
