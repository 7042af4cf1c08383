"""How long to wait before trying again."""

import math
from dataclasses import dataclass

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay


@dataclass(frozen=True)
class Backoff:
    first_seconds: float = 0.05
    longest_seconds: float = 2

    def seconds(self, failures: int) -> float:
        return min(self.first_seconds * 2.0 ** min(failures, 30), self.longest_seconds)

    def retrying(self, *errors: type[Exception], seconds: float = math.inf) -> AsyncRetrying:
        """Calls a function again after these errors, and raises the last one once the time is up."""
        return AsyncRetrying(
            retry=retry_if_exception_type(errors),
            wait=lambda state: self.seconds(state.attempt_number - 1),
            stop=stop_after_delay(seconds),
            reraise=True,
        )
