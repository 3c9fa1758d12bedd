"""A progress bar for writing large files."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def writing(parts: Iterable[Item], show: bool) -> Iterable[Item]:
    """Return `parts`, with a bar that appears if going through them takes long."""
    if not show:
        return parts
    from tqdm.auto import tqdm

    return tqdm(parts, desc="writing", delay=1.0, leave=False)
