"""RLlib in a benchmark."""

import importlib
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from ray import tune
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from rondel.algos.env_io.make import Environment
from rondel.cluster.runtime.session import ray_session

from .peer_evaluation import LEAST_GAP, PeerEvaluation

RUNNERS = 2
CPUS = 4  # with fewer, IMPALA and APPO cannot place two runners


def play(
    folder: Path,
    launched: float,
    *,
    algorithm: str,
    env: str,
    envs: int,
    seed: int,
    seconds: float,
    stop_return: float,
    settings: dict[str, Any],
    model: dict[str, Any],
    reward_scale: float | None = None,
    runners: int = RUNNERS,
    replay_ratio: int = 0,
    normalize: bool = False,
    curve_games: int | None = None,
) -> dict[str, Any]:
    """With `reward_scale`, it gets the batched env."""
    if replay_ratio:
        batch = replay_ratio * envs * settings["rollout_fragment_length"]
        settings = settings | {"train_batch_size_per_learner": batch}
    module = importlib.import_module(f"ray.rllib.algorithms.{algorithm.lower()}")
    config = getattr(module, f"{algorithm}Config")()
    config.environment("batched" if reward_scale else env, disable_env_checking=True)
    config.env_runners(
        num_env_runners=runners,
        num_envs_per_env_runner=max(envs // max(runners, 1), 1),
        gym_env_vectorize_mode="vector_entry_point" if reward_scale else "sync",
    )
    if normalize:
        config.env_runners(env_to_module_connector=lambda *_, **__: MeanStdFilter())
    config.rl_module(model_config=DefaultModelConfig(**model))
    config.reporting(min_time_s_per_iteration=LEAST_GAP, min_sample_timesteps_per_iteration=0)
    config.debugging(seed=seed)
    torch.set_num_threads(1)
    evaluation = PeerEvaluation(
        folder, launched, Environment(env), seed, seconds, stop_return, curve_games
    )
    with ray_session(None, CPUS, CPUS):
        if reward_scale:
            tune.register_env("batched", partial(_batched, env, reward_scale))
        _train(config.update_from_dict(settings).build_algo(), evaluation)
    return evaluation.result


def _train(trainer: Any, evaluation: PeerEvaluation) -> None:
    learner = trainer.learner_group._learner
    updates, apply = 0, learner.apply_gradients

    filters: list[Any] = []  # fetched once for each evaluation

    def counted(gradients: Any) -> None:
        nonlocal updates
        updates += 1
        apply(gradients)

    def greedy(rows: np.ndarray, _first: bool) -> np.ndarray:
        if not filters:  # each env runner has its own, and they are merged after every iteration
            filters.append(
                trainer.env_runner_group.foreach_env_runner(_filter_of, local_env_runner=False)[:1]
            )
        for normalise in filter(None, filters[0]):
            rows = np.array([normalise(row, update=False) for row in rows], np.float32)
        with torch.no_grad():
            module = learner.module["default_policy"]
            outputs = module.forward_inference({"obs": torch.from_numpy(rows)})
        if "actions" in outputs:
            return outputs["actions"].numpy()
        distribution = module.get_inference_action_dist_cls().from_logits(
            outputs["action_dist_inputs"]
        )
        return distribution.to_deterministic().sample().numpy()

    learner.apply_gradients, steps = counted, 0
    while evaluation.goes_on(steps, updates, greedy):
        filters.clear()
        sampled = trainer.train().get("env_runners", {})
        steps = int(sampled.get("num_env_steps_sampled_lifetime", steps))
    trainer.stop()


def _filter_of(runner: Any) -> Any:
    """An env runner's normalisation of observations, if it has one."""
    found = runner._env_to_module[MeanStdFilter]
    return found[0]._filters[None] if found else None


def _batched(env: str, scale: float, context: Any) -> Any:
    batch = gymnasium.make_vec(f"rondel:{env}", context["num_envs"])
    return gymnasium.wrappers.vector.TransformReward(batch, partial(np.multiply, scale))
