import sys
import threading

import numpy as np
import pytest

from rondel.cluster.actors import channel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has such sockets")


def serving(answer):
    address = channel.new_address()
    assert channel.serve(address, answer)
    return address


def test_only_a_holder_of_the_key_is_answered():
    seen, large = [], np.arange(10**6)
    address = serving(lambda value: seen.append(value) or [-value, value[:3], value])
    assert channel.connect(address._replace(key=b"wrong")) is None
    with channel.connect(address) as line:
        np.testing.assert_equal(channel.exchange(line, large, bool), [-large, [0, 1, 2], large])
    assert len(seen) == 1


def test_an_address_is_served_once_on_a_node_and_not_at_all_on_others():
    assert not channel.serve(serving(str), str)
    assert channel.connect(channel.new_address()) is None


def test_an_error_reaches_the_client():
    with channel.connect(serving(int)) as line, pytest.raises(ValueError, match="three"):
        channel.exchange(line, "three", bool)


def test_a_silent_server_is_given_up_once_it_is_known_to_be_dead(monkeypatch):
    monkeypatch.setattr(channel, "CHECK_SECONDS", 0.01)
    release, verdicts = threading.Event(), [True, True, False]
    with channel.connect(serving(lambda _: release.wait() and b"late")) as line:
        assert channel.exchange(line, b"push", lambda: verdicts.pop(0)) is None
    release.set()
    assert not verdicts
