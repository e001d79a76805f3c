"""`query` and `command`: reads from and writes to a data source."""

from typing import Any

from luma_runtime._recording.span import Metadata, Span, as_dict
from luma_runtime._values.errors import SettingError


class DataCall(Span):
    """The handle of `query` and `command`."""

    _rows = 1

    def __init__(self, name: str, datasource: str | None, metadata: dict[str, Any]) -> None:
        if callable(name):
            raise SettingError(f'a {self._kind} needs its name, as in @{self._kind}("orders")')
        self._arguments = (name, datasource, metadata)
        self._name = name
        self._metadata = metadata if datasource is None else {**metadata, "datasource": datasource}

    def set_result(self, value: object) -> None:
        """Count the rows of `value`, which is not itself recorded."""
        # A named tuple is one row.
        rows = isinstance(value, list | tuple) and not hasattr(value, "_fields")
        self._rows = len(value) if rows and self._kind == "query" else 1  # type: ignore[arg-type]

    _returned = set_result

    def _fields(self, ok: bool) -> tuple[dict[str, Any], dict[str, Any] | None]:
        counted = ok and "rows" not in self._metadata
        return self._metadata, {"rows": self._rows} if counted else None


class _Query(DataCall):
    _kind = "query"


class _Command(DataCall):
    _kind = "command"


def query(
    name: str, /, *, datasource: str | None = None, metadata: Metadata | None = None
) -> DataCall:
    """Record a `query` event. `rows` is the length of the list or tuple that it returns."""
    return _Query(name, datasource, as_dict(metadata))


def command(
    name: str, /, *, datasource: str | None = None, metadata: Metadata | None = None
) -> DataCall:
    """Record a `command` event."""
    return _Command(name, datasource, as_dict(metadata))
