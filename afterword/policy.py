"""What a tenant allows to be remembered, and how."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct

from afterword.records import Kind

Positive = Annotated[float, Meta(gt=0, le=1e9)]
_SNAKE_CASE, MAX_ATTRIBUTE_CHARACTERS = "^[a-z0-9]+(_[a-z0-9]+)*$", 60
Attribute = Annotated[str, Meta(pattern=_SNAKE_CASE, max_length=MAX_ATTRIBUTE_CHARACTERS)]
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

MAX_FIELDS, MAX_VALUES, MAX_DESCRIPTION_CHARACTERS, MAX_VALUE_CHARACTERS = 50, 100, 300, 60
"""Of a profile. All that is declared is in every prompt."""
_RESERVED = re.compile("(reply|former|temporary)_.*|address_form|contact_channel|everything|off_record")
"""The attributes of checked styles, of what does not hold now, and of requests to forget."""


class ProfileField(Struct, frozen=True, forbid_unknown_fields=True):
    """One of a tenant's own attributes."""

    description: str = ""
    """What it means, for the model. It is required."""
    many: bool = False
    """Whether several values hold at once. Otherwise a new one ends the last."""
    values: tuple[str, ...] | None = None
    """The only ones that it may have."""

    def allowed(self, value: str) -> str | None:
        """The value as it is declared, whatever its case and spacing. None if it is not allowed."""
        if self.values is None:
            return value
        return next((each for each in self.values if _loosely(each) == _loosely(value)), None)


def _loosely(value: str) -> str:
    return " ".join(re.split(r"[\s_]|(?<=\w)-(?=\w)", value.strip().casefold()))


def _problem(name: str, field: ProfileField) -> str | None:
    def is_line(text: str, most: int) -> bool:
        return text.isprintable() and 0 < len(text.strip()) <= most

    values = field.values or ()
    if not (re.fullmatch(_SNAKE_CASE, name) and is_line(name, MAX_ATTRIBUTE_CHARACTERS)):
        return f"needs a name in lower snake case, such as shoe_size, of at most {MAX_ATTRIBUTE_CHARACTERS} characters"
    if _RESERVED.fullmatch(name):
        return "has a name that Afterword uses itself"
    if not is_line(field.description, MAX_DESCRIPTION_CHARACTERS):
        return f"needs a `description`, on one line of at most {MAX_DESCRIPTION_CHARACTERS} characters"
    if field.values is not None and not 0 < len(values) <= MAX_VALUES:
        return f"needs 1 to {MAX_VALUES} `values`; leave that out to allow any"
    if not all(is_line(each, MAX_VALUE_CHARACTERS) for each in values):
        return f"has a value that is not one line of 1 to {MAX_VALUE_CHARACTERS} characters"
    return "has the same value twice" if len(set(map(_loosely, values))) < len(values) else None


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
    profile: dict[str, ProfileField] = {}
    """The tenant's own fields, by attribute."""

    def __post_init__(self) -> None:
        if len(self.profile) > MAX_FIELDS:
            raise ValueError(f"a profile has at most {MAX_FIELDS} fields")
        for name, field in self.profile.items():
            if problem := _problem(name, field):
                raise ValueError(f"the profile field {name[:MAX_ATTRIBUTE_CHARACTERS]!r} {problem}")

    def has_one_value(self, attribute: str) -> bool:
        field = self.profile.get(attribute)
        return not field.many if field else attribute in self.one_value_attributes


class Policies(Struct, frozen=True):
    default: Policy = Policy()
    tenants: Mapping[str, Policy] = {}

    def of(self, tenant_id: str) -> Policy:
        return self.tenants.get(tenant_id, self.default)
