"""The arithmetic behind reported figures."""

from rondel.cluster.storage.tables import Table
from rondel.scripts.benchmarks.scale import late_share, speed_ups, trained_to


def solved(*seconds, steps=0):
    return [{"solved": one and [one + 5, steps], "first_update": 5} for one in seconds]


def test_a_speed_up_is_a_ratio_of_medians_in_which_a_failure_counts_as_slowest():
    runs = {"wait4-x-2": solved(90, 100, None), "wait4-x-32": solved(8, None, 10)}
    assert speed_ups(runs, 4, "x") == ({2: 1, 32: 10}, False)


def test_two_workers_are_projected_at_the_least_time_that_their_steps_can_take():
    """Each takes 5,000 steps of 20 ms, which is 100 s."""
    runs = {"simulated-x-2": solved(1, steps=10_000), "wait20-x-32": solved(8)}
    assert speed_ups(runs, 20, "x") == ({2: 1, 32: 12.5}, True)
    assert speed_ups(runs | {"wait4-x-2": solved(1, steps=8000)}, 20, "x")[0][32] == 10
    assert speed_ups({"wait20-x-32": solved(8)}, 20, "x")[0] == {}


def test_a_run_is_late_by_the_share_of_its_training_that_followed_a_good_policy():
    run = {"deserved": [35, 0], "first_update": 5, "train_seconds": 40, "status": "solved"}
    assert late_share(run) == 0.25 and late_share(run | {"status": "finished"}) is None


def test_one_lucky_episode_does_not_reach_a_training_goal():
    progress, returns = Table(), [9, 0, 0, 0, 9, 0, 9, 9, 9]
    progress.add(
        {"env_steps": 1000 * n, "wall_seconds": n, "rollout/ep_rew_mean": value}
        for n, value in enumerate(returns)
    )
    assert trained_to(8, progress) == [8, 8000, 8] and trained_to(10, progress) is None
