"""The engine that trains on Ray. It watches the actors, and is not on the gradients' path."""

import logging
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import ray
from ray import cloudpickle
from ray.exceptions import RayError

from ..algos.core.job import Job
from ..algos.core.learner import Learner
from ..algos.core.messages import Seat
from .actors import Brief, Evaluator, Worker
from .agenda import Agenda
from .checkpoint import Checkpoint
from .folder import RunFolder
from .keeper import Keeper
from .posts import Post, this_node
from .ray_session import Session
from .reports import Clip, Evaluation, News, Report
from .settings import RunSettings

log = logging.getLogger("rondel")

POLL_SECONDS = 0.1
SURVEY_SECONDS = 2.0
FINAL_ATTEMPTS = 2
LEAST_STEPS = 100  # of each env, for a worker to count as having worked


class Supervisor:
    def __init__(
        self,
        job: Job,
        settings: RunSettings,
        start: Checkpoint,
        folder: RunFolder,
        session: Session,
    ) -> None:
        self._job, self._settings, self._start, self._session = job, settings, start, session
        self._brief = Brief(cloudpickle.dumps((job, settings)), session)
        self._workers: list[Post] = []
        self._placed: dict[int, str] = {}
        self._waiting, self._surveyed = 0, 0.0
        self._keeper = Keeper(job, settings, start.history, folder)
        self._evaluator = Post(Evaluator, -1, this_node(), self._brief, start.history)
        self._room = self._survey()
        self._agenda = Agenda(settings)
        self._stopping = False

    def poll(self) -> Iterator[News]:
        keeper = self._keeper
        if time.monotonic() - self._surveyed > SURVEY_SECONDS:
            self._survey()
        self._start_server()
        keeper.ask()
        if keeper.serving and not self._stopping:
            self._assign()
        owners: list[Any] = [keeper, self._evaluator, *self._workers]
        pending = {owner.pending: owner for owner in owners if owner.pending}
        ready, _ = ray.wait(list(pending), timeout=POLL_SECONDS)
        if not pending:
            time.sleep(POLL_SECONDS)
        elif ready:
            ready, _ = ray.wait(list(pending), num_returns=len(pending), timeout=0)
        for owner in map(pending.__getitem__, ready):
            yield from self._from_server() if owner is keeper else self._from_post(owner)
        yield from keeper.check()
        if not keeper.state:  # no report will come until a worker has given initial weights
            self._replace_overdue(self._workers)

    def stop(self) -> Iterator[News]:
        self._stopping = True
        self._keeper.ask(stop=True)
        if self._keeper.serving and ray.wait([self._keeper.pending], timeout=1)[0]:
            yield from self._keeper.collect()

    def last_evaluation(self) -> Iterator[News | None]:
        evaluator = self._evaluator
        asked: set[Seat] = set()
        while len(asked - {evaluator.seat}) < FINAL_ATTEMPTS:
            if self._keeper.serving and evaluator.idle:
                evaluator.call("evaluate", self._keeper.server, True)
                asked.add(evaluator.seat)
            for news in self.poll():
                yield news
                if isinstance(news, Evaluation) and evaluator.seat in asked:
                    return
            yield None
        log.warning("the last weights could not be evaluated")

    def close(self) -> None:
        """Give the envs a moment to close, then end every actor."""
        posts = [self._evaluator, *self._workers]
        closing = [post.actor.close.remote() for post in posts if post.ready]
        ray.wait(closing, num_returns=len(closing), timeout=0.5)
        for actor in [self._keeper.server, *(post.actor for post in posts)]:
            ray.kill(actor)

    def _survey(self) -> int:
        """Hire for any new room. Returns how many workers fit."""
        self._surveyed = time.monotonic()
        resources = ray.cluster_resources()
        room = int(resources.get("CPU", 0))
        options: dict[str, Any] = {"num_cpus": 1}
        if not ray.util.get_current_placement_group():  # a sweep's trial stays within its own
            options["scheduling_strategy"] = "SPREAD"
        if self._job.device == "cuda":
            options["num_gpus"] = self._session.gpu_share
        for slot in range(len(self._workers), self._settings.workers or max(room, 1)):
            self._workers.append(Post(Worker, slot, options, self._brief, self._start.history))
        if not self._session.own:
            self._warn_of_waiting()
        return min(room, len(self._workers))

    def _warn_of_waiting(self) -> None:
        now = time.monotonic()
        waiting = sum(post.node is None and now - post.called > 10 for post in self._workers)
        if waiting and waiting != self._waiting:
            log.warning(
                f"{waiting} of {len(self._workers)} workers wait for room in the cluster, "
                "and will start when nodes join"
            )
        self._waiting = waiting

    def _put_to_work(self, post: Post) -> None:
        post.call("run", self._keeper.server)
        if not self._session.own and self._placed.get(post.seat.slot) != post.node:
            self._placed[post.seat.slot] = str(post.node)
            log.info(f"worker {post.seat.slot} runs on {post.node}")

    def _start_server(self) -> None:
        """From the checkpoint. Only a new run asks a worker for initial weights."""
        if self._keeper.state:
            return
        if self._start.state:
            self._keeper.start(self._start.state, self._room)
        for post in self._workers:
            if post.idle and not self._keeper.state:
                post.call("initial_weights")

    def _assign(self) -> None:
        server = self._keeper.server
        for post in self._workers:
            if post.idle:
                self._put_to_work(post)
        if self._evaluator.idle and self._keeper.seconds and not self._agenda.resting():
            if self._agenda.take_clip():
                self._evaluator.call("film", server)
            else:
                self._evaluator.call("evaluate", server, False)

    def _from_server(self) -> Iterator[News]:
        """Silence is judged only on a report, so that a stalled server gets no worker blamed."""
        posts = [self._evaluator, *self._workers]
        for news in self._keeper.collect():
            yield news
            for post in posts:
                post.steps += news.tally.steps[post.seat.slot] if isinstance(news, Report) else 0
                excused = post.seat.life in self._keeper.heard or not isinstance(news, Report)
                if post.ready and excused:
                    post.heard = time.monotonic()
            self._replace_overdue(posts)

    def _replace_overdue(self, posts: list[Post]) -> None:
        for post in posts:
            if post.overdue(timeout := self._settings.worker_timeout):
                self._replace(post, f"is hung or cut off (worker_timeout is {timeout:g} s)")

    def _from_post(self, post: Post) -> Iterator[News]:
        if post.pending is None or not ray.wait([post.pending], timeout=0)[0]:
            return  # replaced since its answer came
        try:
            news = post.collect()
        except RayError as error:
            self._replace(post, error)
            return
        took = time.monotonic() - post.called
        if isinstance(news, np.ndarray):
            if not self._keeper.state:
                self._keeper.start(Learner(self._job, news).state(), self._room)
            return
        if isinstance(news, Evaluation):
            self._agenda.evaluated(took, news.score.episodes, self._keeper.seconds)
        elif isinstance(news, Clip):
            self._agenda.filmed(took)
        if news:
            yield news

    def _replace(self, post: Post, cause: RayError | str) -> None:
        if self._keeper.serving:
            self._keeper.server.dismiss.remote(post.seat.life)
        if self._stopping and post is not self._evaluator:
            post.pending, post.ready = None, False
        else:
            envs = 0 if post is self._evaluator else self._job.algorithm.envs or 1
            post.replace(cause, got_going=post.steps >= LEAST_STEPS * envs)
