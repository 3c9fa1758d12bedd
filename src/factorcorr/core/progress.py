"""A record of a solver's progress, with an optional bar."""

from typing import Any, Self


class Monitor:
    """A solver callback that keeps each optimality error, and shows a bar on long work."""

    def __init__(self, title: str, show: bool) -> None:
        self.history: list[float] = []
        self._bar: Any = None
        if show:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=title, unit=" steps", delay=1.0, leave=False)

    def __call__(self, optimality: float) -> None:
        """Record one step."""
        self.history.append(float(optimality))
        if self._bar is not None:
            self._bar.set_postfix_str(f"error {optimality:.1e}", refresh=False)
        self.tick()

    def tick(self) -> None:
        """Count a step that has no optimality error."""
        if self._bar is not None:
            self._bar.update()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()


def ignore(optimality: float) -> None:
    """Do nothing: the default callback."""
