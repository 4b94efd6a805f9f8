"""The parameter server: a Ray actor around the learner. It imports no torch."""

import pickle
import threading
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from ..algos.core.job import Job
from ..algos.core.learner import Learner, State, policy_of
from ..algos.core.messages import Push, Seat, Snapshot
from .audit import Audit
from .pace import Load, next_repeats
from .reports import Report
from .roster import Roster
from .settings import RunSettings
from .stint import Stint

WAIT_SECONDS = 0.5


class Reply(NamedTuple):
    """A snapshot to work from, or None while a lock-step round is still open."""

    snapshot: Snapshot | None
    repeats: int = 1
    stop: bool = False


class Server:
    """Has no weights until `start` gives it some, so it can never come back with fresh ones.

    Pushes and replies travel as ready-made pickles, which Ray passes on far faster than objects.
    """

    def __init__(self) -> None:
        threadpool_limits(1)
        self._changed = threading.Condition()  # in lock step, calls come on many threads
        self._round: dict[int, Push] = {}
        self._repeats = 1

    def start(
        self,
        job: Job,
        settings: RunSettings,
        state: State,
        seconds: float,
        expected: int,
        audit: Path | None,
    ) -> None:
        self._learner = Learner.restore(job, state)
        self._stint = Stint(settings, self._learner.counters, seconds)
        self._roster = Roster(settings.worker_timeout, expected)
        self._audit = Audit(audit, self._learner) if audit else None
        self._load = Load()
        self._workers = 1

    def join(self, seat: Seat) -> bytes:
        with self._changed:
            self._roster.join(seat.life)
            self._workers = len(self._roster.active())
            return self._reply(seat, None)

    def push(self, message: bytes) -> bytes:
        push: Push = pickle.loads(message)
        with self._changed:
            self._roster.hear(push.seat.life, pushed=True)
            if self._must_stop(push.seat):
                pass
            elif self._learner.settings.sync:
                self._round[push.seat.life] = push
            else:
                self._learner.receive(push, self._workers)
                self._after_receiving()
            return self.wait(push.seat, push.target_version)

    def wait(self, seat: Seat, target_held: int) -> bytes:
        """The answer to a push, as soon as its round has closed."""
        with self._changed:
            if seat.life in self._round:
                self._roster.hear(seat.life)
                self._close_round_if_full()
                self._changed.wait_for(lambda: seat.life not in self._round, WAIT_SECONDS)
            return self._reply(seat, target_held)

    def beat(self, life: int) -> None:
        """A sign of progress from an actor that has nothing to push yet."""
        with self._changed:
            self._roster.hear(life)

    def dismiss(self, life: int) -> None:
        with self._changed:
            self._roster.dismiss(life)

    def policy(self) -> State:
        with self._changed:
            return policy_of(self._learner.state())

    def report(self, stop: bool = False) -> tuple[Report, set[int]]:
        """The state, and the lives heard from since the last report."""
        with self._changed:
            stint, busy = self._stint, self._load.since_last_asked()
            stint.tick()
            stint.finished |= stop
            self._workers = max(len(active := self._roster.active()), 1)
            if not self._learner.settings.sync:
                self._repeats = next_repeats(self._repeats, busy)
            state, tally = self._learner.state(), self._learner.take_tally()
            report = Report(
                state, tally, stint.seconds, stint.finished, len(active), busy, self._repeats
            )
            return report, self._roster.take_heard()

    def _must_stop(self, seat: Seat) -> bool:
        return self._stint.finished or seat.life in self._roster.dismissed

    def _reply(self, seat: Seat, target_held: int | None) -> bytes:
        stop = self._must_stop(seat)
        waiting = stop or seat.life in self._round
        snapshot = None if waiting else self._learner.snapshot(target_held)
        return pickle.dumps(Reply(snapshot, self._repeats, stop), pickle.HIGHEST_PROTOCOL)

    def _close_round_if_full(self) -> None:
        full = self._roster.assembled() and self._roster.active() <= self._round.keys()
        if full and not self._stint.finished:
            self._learner.receive_round(list(self._round.values()))
            self._round = {}
            self._after_receiving()
            self._changed.notify_all()

    def _after_receiving(self) -> None:
        self._stint.tick()
        if self._audit:
            self._audit.record()
