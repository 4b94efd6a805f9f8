"""The parameter server: a Ray actor around the learner. It imports no torch."""

import math
import threading
import time
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from rondel.algos.training.learner import Learner, State, compiled_adam
from rondel.algos.training.messages import Push, Snapshot, WorkerId
from rondel.algos.training.task import LearnerSpec
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.evaluation.milestones import Milestones
from rondel.cluster.reports import Report

from . import channel
from .audit import Audit
from .channel import Message
from .clock import TrainingClock
from .errors import reports_errors
from .membership import Membership

WAIT_SECONDS = 0.5  # the longest that one call waits for a lock-step round
LOW_LOAD, TARGET_LOAD, HIGH_LOAD = 0.3, 0.5, 0.65  # shares of one core
MOST_REPEATS = 256
# A report brings the state only as often as its size allows, and at least every few seconds.
STATE_WEIGHTS_PER_SECOND, LONGEST_STATE_GAP = 400_000, 4.0


class Reply(NamedTuple):
    """A snapshot to work from, or None while a lock-step round is still open."""

    snapshot: Snapshot | None
    repeats: int = 1
    stop: bool = False
    workers: int = 0  # among which the run's envs are shared out; 0 if not known yet
    most_merged: int = 1  # gradients that a node may add up into one push


class Server:
    """It has no weights until `start` gives it some, so a restart cannot silently reset them."""

    def __init__(self) -> None:
        threadpool_limits(1)
        self._changed = threading.Condition()  # calls come on many threads
        self._round: dict[int, Push] = {}
        self._repeats = 1
        self._address = channel.new_address()
        channel.serve(self._address, lambda push: self._take([push]))
        compiled_adam()

    @reports_errors
    def start(
        self,
        spec: LearnerSpec,
        settings: RunSettings,
        state: State,
        seconds: float,
        expected_workers: int,
        audit: Path | None,
    ) -> None:
        self._learner = Learner.restore(spec, state)
        self._clock = TrainingClock(settings, self._learner.counters, seconds)
        self._membership = Membership(settings.worker_timeout, expected_workers)
        self._audit = Audit(audit, self._learner) if audit else None
        self._milestones = Milestones(settings, self._learner)
        self._load = CpuLoad()
        self._workers, self._most_merged = 1, 1
        self._state_due = 0.0
        self._planned_workers = expected_workers

    def address(self) -> channel.Address:
        """Where workers on this node can push without Ray."""
        return self._address

    def join(self, worker_id: WorkerId) -> Message:
        with self._changed:
            self._membership.join(worker_id.instance)
            self._workers = len(self._membership.active())
            return channel.encode(self._reply(worker_id, None))

    def push(self, message: Message) -> Message:
        """Takes a list of pushes from one node, which all get the same reply."""
        return channel.encode(self._take(channel.decode(message)))

    @reports_errors
    def wait(self, worker_id: WorkerId, target_held: int) -> Message:
        """The reply to a push, as soon as its round has closed."""
        with self._changed:
            return channel.encode(self._reply_after_round(worker_id, target_held))

    def heartbeat(self, instance: int) -> None:
        """A sign of progress from an actor that has nothing to push yet."""
        with self._changed:
            self._membership.note_progress(instance)

    def remove(self, instance: int) -> None:
        """Stop waiting for a worker that is being replaced, and refuse its pushes."""
        with self._changed:
            self._membership.remove(instance)

    def policies(self) -> tuple[list[State], State]:
        """The milestones that no report has brought yet, and the latest policy."""
        with self._changed:
            return self._milestones.take(), self._learner.policy()

    @reports_errors
    def report(self, stop: bool = False, planned_workers: int = 0) -> tuple[Report, set[int]]:
        """A report, and the instances that have shown progress since the last report.

        `planned_workers` counts those that are still starting too.
        """
        with self._changed:
            self._planned_workers = planned_workers or self._planned_workers
            clock, busy = self._clock, self._load.since_last_call()
            clock.tick()
            clock.finished |= stop
            self._workers = max(len(active := self._membership.active()), 1)
            if not self._learner.settings.sync:
                self._repeats = next_repeats(self._repeats, busy)
            report = Report(
                dict(vars(self._learner.counters)),
                self._state_if_due(stop),
                self._learner.take_metrics(),
                clock.seconds,
                clock.finished,
                len(active),
                busy,
                self._repeats,
                self._milestones.take(),
            )
            return report, self._membership.take_progressed()

    def _state_if_due(self, stop: bool) -> State | None:
        just_finished = self._clock.finished and self._state_due < math.inf
        if time.monotonic() < self._state_due and not (stop or just_finished):
            return None
        gap = min(len(self._learner.weights) / STATE_WEIGHTS_PER_SECOND, LONGEST_STATE_GAP)
        gap = math.inf if self._clock.finished else gap if gap > WAIT_SECONDS else 0
        self._state_due = time.monotonic() + gap
        return self._learner.state()

    @reports_errors
    def _take(self, pushes: list[Push]) -> Reply:
        learner, parts = self._learner, [part for push in pushes for part in push.parts]
        with self._changed:
            for part in parts:
                self._membership.note_progress(part.worker_id.instance)
            for push in pushes:
                if any(self._must_stop(part.worker_id) for part in push.parts):
                    continue
                if learner.settings.sync:
                    self._round[push.worker_id.instance] = push
                    continue
                learner.receive(push, self._workers)
                self._after_receiving()
                if not learner.settings.aggregate and push.gradient.vector is not None:
                    self._most_merged = learner.gradients_per_update(self._workers, push.share)
            # The reply is for all of them: it stops them only if all must stop.
            worker_id = min((part.worker_id for part in parts), key=self._must_stop)
            return self._reply_after_round(worker_id, min(part.target_version for part in parts))

    def _reply_after_round(self, worker_id: WorkerId, target_held: int) -> Reply:
        if worker_id.instance in self._round:
            self._membership.note_progress(worker_id.instance)
            self._close_round_if_full()
            self._changed.wait_for(lambda: worker_id.instance not in self._round, WAIT_SECONDS)
        return self._reply(worker_id, target_held)

    def _must_stop(self, worker_id: WorkerId) -> bool:
        return self._clock.finished or worker_id.instance in self._membership.removed

    def _reply(self, worker_id: WorkerId, target_held: int | None) -> Reply:
        stop = self._must_stop(worker_id)
        waiting = stop or worker_id.instance in self._round
        snapshot = None if waiting else self._learner.snapshot(target_held)
        return Reply(snapshot, self._repeats, stop, self._planned_workers, self._most_merged)

    def _close_round_if_full(self) -> None:
        full = self._membership.assembled() and self._membership.active() <= self._round.keys()
        if full and not self._clock.finished:
            self._learner.receive_round(list(self._round.values()))
            self._round = {}
            self._after_receiving()
            self._changed.notify_all()

    def _after_receiving(self) -> None:
        self._clock.tick()
        self._milestones.check()
        if self._audit:
            self._audit.record()


def next_repeats(repeats: int, busy: float) -> int:
    """How many gradients workers should average into each push, given the server's load `busy`.

    The load is inversely proportional to that number, which changes only when the load is out of
    bounds.
    """
    if LOW_LOAD <= busy <= HIGH_LOAD:
        return repeats
    return min(max(math.ceil(repeats * busy / TARGET_LOAD), math.ceil(repeats / 2)), MOST_REPEATS)


class CpuLoad:
    """This process's share of one core. It includes Ray's work on each call, which is most."""

    def __init__(self) -> None:
        self._cpu, self._wall = time.process_time(), time.monotonic()

    def since_last_call(self) -> float:
        cpu, wall = self._cpu, self._wall
        self._cpu, self._wall = time.process_time(), time.monotonic()
        return (self._cpu - cpu) / max(self._wall - wall, 1e-3)
