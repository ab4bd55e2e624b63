"""Writes a file whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose content takes the file's place only if the block succeeds."""
    target = path.resolve()
    if target.exists() and not (target.is_file() or target.is_dir()):
        with target.open("ab") as stream:  # Devices and pipes cannot be replaced.
            yield stream
        return
    temporary = target.with_name(f".localmethods-{os.urandom(6).hex()}.tmp")
    try:
        with temporary.open("xb") as stream:
            if target.exists():
                # Renaming alone would overwrite a file that the user has protected.
                target.open("ab").close()
                shutil.copymode(target, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(target)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
