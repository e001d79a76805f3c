"""A pydantic model as a schema. pydantic is imported only once a model is given."""

from collections.abc import Set
from functools import lru_cache
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError
from pydantic_core import ValidationError

from luma_runtime._validation.checks import Check, Options, Parsed, detail, where_check
from luma_runtime._validation.pydantic_schema import CoreSchema
from luma_runtime._validation.pydantic_waivers import Waiver, validator_without
from luma_runtime._validation.pydantic_walk import Walk
from luma_runtime._values.errors import SettingError


class PydanticModel:
    def __init__(self, cls: Any) -> None:
        try:
            if hasattr(cls, "model_rebuild"):
                cls.model_rebuild()
            self._schema = CoreSchema(cls.__pydantic_core_schema__)
        except (PydanticUndefinedAnnotation, PydanticUserError, AttributeError) as error:
            raise SettingError(f"{cls.__name__} can't be used as a schema: {error}") from None
        self._cls = cls
        self._validator = lru_cache(32)(self._without)
        self.names: Set[str] = self._schema.names
        self.kinds: Set[str] = self._schema.kinds(self._schema.root)

    def check(self, parsed: Parsed, options: Options) -> tuple[Any, list[Check]]:
        """While only warnings fail, ask pydantic again without those rules."""
        waived: frozenset[Waiver] = frozenset()
        warned: list[Check] = []
        while True:
            instance, checks, failed = self._ask(parsed, waived, options.passes)
            if not failed or not all(map(options.is_warning, failed)):
                break
            warned += failed
            waived = waived.union(filter(None, failed.values()))
        # A rule may be a warning in one place and fatal in another, where pydantic had stopped
        # short of it. So each is put back in turn.
        for waiver in sorted(waived) if len(waived) > 1 and not failed else ():
            _, _, again = self._ask(parsed, waived - {waiver}, False)
            warned += (check for check, its in again.items() if its == waiver)
        broken = {(check.path, check.rule, check.extras): check for check in warned}
        checks = [broken.pop((c.path, c.rule, c.extras), c) if c.ok else c for c in checks]
        return instance, [*checks, *broken.values()]

    def _ask(
        self, parsed: Parsed, waived: frozenset[Waiver], passes: bool
    ) -> tuple[Any, list[Check], dict[Check, Waiver | None]]:
        """The instance, the checks, and what would waive each that failed."""
        validator, instance, errors = self._validator(waived), None, []
        try:
            if parsed.json is None:
                instance = validator.validate_python(parsed.data)
            else:  # so that a strict model takes a date written as text
                instance = validator.validate_json(parsed.json)
        except ValidationError as error:
            errors = error.errors(include_url=False)
        except RecursionError:
            raise
        except Exception as error:  # pydantic lets a validator's KeyError and the like through
            check = where_check((), self._cls.__name__, False)._replace(
                hint=f"a validator raised {type(error).__name__}", detail=detail(error), firm=True
            )
            return None, [check], {check: None}
        walk = Walk(self._schema, passes)
        checks = walk.run(parsed.data, errors) if errors or passes else []
        failed = {}
        for index, check in enumerate(checks):
            if not check.ok:
                waiver = walk.waiver(check)
                checks[index] = check._replace(firm=waiver is None or waiver in waived)
                failed[checks[index]] = waiver
        return instance, checks, failed

    def _without(self, waived: frozenset[Waiver]) -> Any:
        if not waived:
            return self._cls.__pydantic_validator__
        return validator_without(self._schema.root, waived)
