"""When a node's merged push leaves. The drill and the tests on hosts run it on Ray."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rondel.algos.networks.model import Gradient
from rondel.algos.training.messages import Snapshot
from rondel.cluster.actors.link import Merger
from rondel.cluster.actors.server import Reply
from tests.algos.training.test_learner import push


def merger_of(workers, most):
    """One that knows its workers already, and the sizes of the groups that it forwards."""
    sizes = []

    def forward(pushes):
        sizes.append(sum(len(one.parts) for one in pushes))
        return Reply(None, most_merged=most)

    merger = Merger(forward)
    merger._known, merger._most = {one.worker_id for one in pushes_of(workers, 0)}, most
    return merger, sizes


def pushes_of(workers, seconds):
    return [push([1, 1, 1], 0, slot=n)._replace(seconds=seconds) for n in range(workers)]


@pytest.mark.parametrize(("most", "wanted"), [(99, [7]), (4, [3, 4]), (1, [1] * 7)])
def test_a_group_leaves_when_all_have_pushed_or_it_is_as_large_as_allowed(most, wanted):
    merger, sizes = merger_of(7, most)
    with ThreadPoolExecutor(7) as pool:
        assert len(list(pool.map(merger.push, pushes_of(7, 600)))) == 7
    assert sorted(sizes) == wanted


def test_a_worker_that_stays_away_is_waited_for_once():
    merger, sizes = merger_of(2, 99)
    merger.push(*pushes_of(1, 0.01))
    merger.push(*pushes_of(1, 600))
    assert sizes == [1, 1]


def test_a_pull_is_answered_on_the_node_unless_it_needs_a_new_target():
    forwarded = []

    def forward(pushes):
        forwarded.extend(pushes)
        return Reply(Snapshot(len(forwarded), 0, None, None, target_version=3), most_merged=2)

    merger, (first,) = Merger(forward), pushes_of(1, 0)
    pull = first._replace(gradient=Gradient(None, {}), experience=None, target_version=3)
    versions = [merger.push(one).snapshot.version for one in (first, pull, pull)]
    assert versions == [1, 1, 1]
    assert merger.push(pull._replace(target_version=2)).snapshot.version == 2
