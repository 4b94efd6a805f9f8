"""The arithmetic behind reported figures."""

from rondel.scripts.benchmarks.scale import speed_ups


def solved(*seconds, steps=0):
    return [{"solved": one and [one + 5, steps], "first_update": 5} for one in seconds]


def test_a_speed_up_is_a_ratio_of_medians_in_which_a_failure_counts_as_slowest():
    runs = {"wait4-x-2": solved(90, 100, None), "wait4-x-32": solved(8, None, 10)}
    assert speed_ups(runs, 4, "x") == ({2: 1, 32: 10}, False)


def test_two_workers_are_projected_at_the_least_time_that_their_steps_can_take():
    """Each takes 5,000 steps of 20 ms, which is 100 s."""
    runs = {"simulated-x-2": solved(1, steps=10_000), "wait20-x-32": solved(8)}
    assert speed_ups(runs, 20, "x") == ({2: 1, 32: 12.5}, True)
    assert speed_ups({"wait20-x-32": solved(8)}, 20, "x")[0] == {}
