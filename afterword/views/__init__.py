"""The entities and pages that the API answers with."""
