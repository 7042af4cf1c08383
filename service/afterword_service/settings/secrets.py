"""Secret settings are shown as stars until they are handed to a client."""

from pydantic import SecretStr


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
