"""Which rules `warn=` marks as warnings."""

from collections.abc import Callable, Iterable

from luma_runtime._validation.checks import Check, Path
from luma_runtime._validation.paths import matches, parse_pattern
from luma_runtime._values.errors import SettingError


def warning_test(warn: Iterable[str | tuple[str, str]]) -> Callable[[Check], bool]:
    if isinstance(warn, str) or not isinstance(warn, Iterable):
        raise SettingError(f'warn must be a list, such as ["maxLength"], not {warn!r}')
    marked = [_parse(entry) for entry in warn]

    def is_warning(check: Check) -> bool:
        if not marked or check.firm:
            return False
        names = [check.rule, check.rule.partition(":")[0]]
        names += [f"{check.rule}:{extra}" for _, extra in check.extras]
        return any(
            rule in names and (pattern is None or matches(pattern, check.path))
            for pattern, rule in marked
        )

    return is_warning


def _parse(entry: object) -> tuple[Path | None, str]:
    match entry:
        case str():
            return None, entry
        case (path, str(rule)):
            return parse_pattern(path), rule
    raise SettingError(f"warn takes rules and (path, rule) pairs, not {entry!r}")
