"""The ways in which someone may like to be answered. A value from these lists can carry no order."""

STYLES: dict[str, tuple[str, ...]] = {
    "reply_language": (),
    "reply_units": ("metric", "imperial", "km", "miles", "grams", "cups", "kg", "pounds", "celsius", "fahrenheit"),
    "reply_length": ("short", "detailed"),
    "reply_format": (
        *("bullets", "no bullets", "paragraphs", "tables", "steps", "plain text", "emoji", "no emoji"),
        *("code only", "conclusion first", "hints first", "examples"),
    ),
    "reply_tone": ("formal", "casual", "friendly", "direct", "simple", "no unasked advice"),
    "address_form": ("formal", "informal"),
    "contact_channel": ("email", "phone", "text message", "chat", "post", "no phone", "no email"),
}  # fmt: skip
"""`reply_language` takes a language's English name, and `address_form` also takes a name of up to two words."""
