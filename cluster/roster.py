"""Which workers the server counts on."""

import time

# A lock-step round waits for a silent worker for this share of the worker timeout.
PATIENCE = 1 / 6


class Roster:
    """Workers are known by their life numbers."""

    def __init__(self, timeout: float, expected: int) -> None:
        self._timeout = timeout
        self._expected, self._expected_by = expected, time.monotonic() + 2 * timeout
        self._deadlines: dict[int, float] = {}
        self._heard: set[int] = set()
        self.dismissed: set[int] = set()

    def join(self, life: int) -> None:
        self._expected -= 1
        self._deadlines[life] = time.monotonic() + self._timeout  # a first rollout may compile

    def hear(self, life: int, pushed: bool = False) -> None:
        self._heard.add(life)
        if life in self._deadlines:
            deadline = time.monotonic() + self._timeout * PATIENCE
            self._deadlines[life] = deadline if pushed else max(deadline, self._deadlines[life])

    def dismiss(self, life: int) -> None:
        self.dismissed.add(life)
        self._deadlines.pop(life, None)

    def active(self) -> set[int]:
        now = time.monotonic()
        return {life for life, deadline in self._deadlines.items() if deadline > now}

    def assembled(self) -> bool:
        """Whether the first round may close: it waits for all, so that runs repeat exactly."""
        return self._expected <= 0 or time.monotonic() > self._expected_by

    def take_heard(self) -> set[int]:
        heard, self._heard = self._heard, set()
        return heard
