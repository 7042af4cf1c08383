"""Settings of the input topics."""

from pydantic import BaseModel

from streams.stages.context import Context
from streams.stages.intake import Intake


class InputSettings(BaseModel):
    @property
    def input_topics(self) -> tuple[str, ...]:
        """The platform's own topics, read beside `{prefix}.turns`."""
        return ()

    def intake(self, context: Context) -> Intake:
        return Intake(context)
