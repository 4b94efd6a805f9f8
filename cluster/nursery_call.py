"""A script that has the nursery run another one, and lives for as long as that does."""

import json
import os
import socket
import sys
from contextlib import suppress

if __name__ == "__main__":
    _address, _command = sys.argv[1], [sys.executable, *sys.argv[2:]]
    with suppress(OSError), socket.socket(socket.AF_UNIX) as _nursery:
        _nursery.connect(_address)
        _nursery.sendall(json.dumps([_command, dict(os.environ)]).encode() + b"\n")
        if _nursery.recv(1):
            _nursery.recv(1)
            sys.exit()
    os.execv(sys.executable, _command)  # the nursery has died, or declined
