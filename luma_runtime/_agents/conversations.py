"""Each conversation's last running totals, kept for the process that resumes it."""

import contextlib
import hashlib
import json
import os
import re
import tempfile
import time
from pathlib import Path
from typing import Any

import attrs

from luma_runtime._agents.spend import Spend
from luma_runtime._faults import warn_once
from luma_runtime._values.failures import describe

KEEP_DAYS = 365  # since the last use; agents delete their own transcripts much sooner
_VERSION = 1
_MAX_FILE_BYTES = 1_000_000
_OURS = re.compile(r"[0-9a-f]{32}\.(json|\w+\.tmp)").fullmatch


@attrs.define
class Conversation:
    """What has been charged for one conversation."""

    totals: dict[str, Spend] = attrs.Factory(dict)  # the agent's running totals, by model
    costs: dict[str, int] = attrs.Factory(dict)  # its running cost in units, by currency
    ahead: dict[str, Spend] = attrs.Factory(dict)  # charged, but in no running total yet


class Conversations:
    """One small file for each conversation. A file that can't be used warns, and never raises."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pruned = False

    def load(self, kind: str, session: str) -> Conversation | None:
        if not session:
            return None
        path = self._path(kind, session)
        try:
            with path.open("rb") as file:
                return _decode(json.loads(file.read(_MAX_FILE_BYTES)))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            problem = f"can't read {path}, so earlier turns may be charged again"
            warn_once("reading agent conversations", f"{problem}: {describe(error)}")
            return None

    def save(self, kind: str, session: str, conversation: Conversation) -> None:
        if not session:
            return
        path = self._path(kind, session)
        try:
            self._make_folder(self._folder)
            _replace(path, json.dumps(_encode(conversation)))
            self._prune()
        except OSError as error:
            problem = f"can't write {path}, so a resumed conversation may be charged again"
            warn_once("writing agent conversations", f"{problem}: {describe(error)}")

    def _path(self, kind: str, session: str) -> Path:
        digest = hashlib.sha256(f"{kind}:{session}".encode(errors="replace")).hexdigest()
        return self._folder / f"{digest[:32]}.json"

    def _make_folder(self, folder: Path) -> None:
        # With `parents=True` only the last folder would be private.
        if folder.parent != folder and not folder.parent.exists():
            self._make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)

    def _prune(self) -> None:
        if self._pruned:
            return
        self._pruned = True
        oldest = time.time() - KEEP_DAYS * 86_400
        for path in self._folder.iterdir():
            with contextlib.suppress(OSError):  # another process may be pruning too
                if _OURS(path.name) and path.stat().st_mtime < oldest:
                    path.unlink()


def _replace(path: Path, text: str) -> None:
    descriptor, temporary = tempfile.mkstemp(".tmp", f"{path.stem}.", path.parent)
    try:
        with open(descriptor, "w", encoding="ascii") as file:
            file.write(text + "\n")
        os.replace(temporary, path)
    except OSError:
        os.unlink(temporary)
        raise


def _encode(conversation: Conversation) -> dict[str, Any]:
    return {
        "version": _VERSION,
        "totals": {model: spend._asdict() for model, spend in conversation.totals.items()},
        "costs": conversation.costs,
        "ahead": {model: spend._asdict() for model, spend in conversation.ahead.items()},
    }


def _decode(stored: Any) -> Conversation:
    if stored["version"] != _VERSION:
        raise ValueError(f"its version is not {_VERSION}")
    totals, ahead = (
        {model: Spend(**_numbers(spend)) for model, spend in stored[key].items()}
        for key in ("totals", "ahead")
    )
    return Conversation(totals, _numbers(stored["costs"]), ahead)


def _numbers(stored: Any) -> dict[str, int]:
    if not all(type(number) is int and number >= 0 for number in stored.values()):
        raise ValueError("a total is not a whole number")
    return dict(stored)
