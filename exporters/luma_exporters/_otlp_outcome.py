"""What a transport must do, and what came of one request."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from luma_exporters._spans import Attributes
from luma_runtime import Event


class Outcome(NamedTuple):
    """With the defaults, all was delivered."""

    cause: str = ""  # the same for each failure of a kind
    detail: str = ""  # the collector's own words
    rejected: int = 0
    too_large: bool = False
    retry_after: float | None = None  # to be tried again: 0, or the seconds that it asked for


class Transport(Protocol):
    def send(self, resource: Attributes, events: Sequence[Event]) -> Outcome: ...

    def close(self) -> None: ...
