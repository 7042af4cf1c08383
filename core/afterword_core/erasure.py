"""What an erasure reaches. Every stage and rule asks here."""


def reached(said_us: int, sent_us: int, until_us: int) -> bool:
    """The earlier time counts, so neither a clock that runs ahead nor a later resend gets words past it."""
    return min(said_us, sent_us) <= until_us
