"""What a tenant allows to be remembered, and how."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct

from afterword.records import Kind

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Attribute = Annotated[str, Meta(pattern="^[a-z0-9]+(_[a-z0-9]+)*$", max_length=60)]
"""Claims' attributes are in lower snake case, so any other spelling would match nothing."""
EndpointName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=60)]
OverBudget = Literal["wait", "builtin"]

LIKES, DISLIKES = "likes", "dislikes"
"""Opposite attributes: one value cannot stand under both at once."""

FOR_EVER_DAYS = 1e6

ONE_VALUE_ATTRIBUTES = (
    "name",
    "home",
    "employer",
    "job",
    "time_zone",
    "age",
    "birthday",
    "relationship_status",
    "diet",
)


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    kinds: tuple[Kind, ...] = ("fact", "preference", "episode", "instruction")
    one_value_attributes: tuple[Attribute, ...] = ONE_VALUE_ATTRIBUTES
    never_store: tuple[str, ...] = ()
    guidance: str = ""
    allow_style_instructions: bool | None = None
    """Unset serves checked styles, and what a model finds to shape only answers. True also serves other plain
    style with no model. False holds them all."""
    lifetime_days: dict[Kind, Positive] = {}
    expired_retention_days: Annotated[float, Meta(ge=0, le=FOR_EVER_DAYS)] = FOR_EVER_DAYS
    model: str | None = None
    gate: bool = False
    idle_seconds: Positive = 900
    window_tokens: Annotated[int, Meta(ge=16, le=100_000)] = 4000
    window_seconds: Positive = 3600
    upkeep: bool = False
    upkeep_quiet_seconds: Positive = 1800
    upkeep_calls_per_day: Annotated[int, Meta(ge=0, le=1_000_000)] = 200
    fold_after_days: Positive = 90
    decay_after_days: Positive = 365
    extractor: str | None = None
    """A plug-in, as `module:factory`, that extracts in place of the model or the built-in extractor."""
    prompt: str | None = None
    """Tells the model what to remember, in place of Afterword's own words. The settings read it from `prompt_file`."""
    paused: bool = False
    arbiter_model: str | None = None
    """The arbiter's model, where it is not `model`. Without `model` there is no arbiter."""
    endpoint: EndpointName | None = None
    """The server that the tenant's models are on, by its name in the settings. Unset, it is the default one."""
    daily_tokens: Annotated[int, Meta(ge=0, le=10**15)] | None = None
    daily_dollars: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    over_budget: OverBudget = "wait"
    recaps: tuple[Literal["reply", "chat"], ...] = ("reply", "chat")
    """What a model keeps beside the user's own facts: what the assistant gave, and a summary of each chat."""


class Policies(Struct, frozen=True):
    default: Policy = Policy()
    tenants: Mapping[str, Policy] = {}

    def of(self, tenant_id: str) -> Policy:
        return self.tenants.get(tenant_id, self.default)
