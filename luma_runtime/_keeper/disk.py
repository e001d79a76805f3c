"""How much some folders have grown."""

import os
import stat
from contextlib import suppress


def folder_bytes(folder: str) -> int:
    """Blocks in use: a hard link counts once, and links and other file systems are not followed."""
    total, seen, waiting = 0, set(), [folder]
    try:
        device = os.stat(folder).st_dev
    except OSError:
        return 0
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                try:
                    found = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                if stat.S_ISDIR(found.st_mode):
                    if found.st_dev == device:
                        waiting.append(entry.path)
                elif found.st_nlink > 1:
                    if found.st_ino in seen:
                        continue
                    seen.add(found.st_ino)
                total += found.st_blocks * 512
    return total


def growth(baselines: dict[str, int]) -> int:
    return sum(max(0, folder_bytes(folder) - before) for folder, before in baselines.items())
