"""A script that has the nursery run another one, and lives for as long as that does."""

import json
import os
import socket
import sys
from contextlib import suppress

if __name__ == "__main__":
    _address, *_arguments = sys.argv[1:]
    with suppress(OSError), socket.socket(socket.AF_UNIX) as _nursery:
        _nursery.connect(_address)
        _nursery.sendall(json.dumps([_arguments, dict(os.environ)]).encode() + b"\n")
        if _nursery.recv(1):
            _nursery.recv(1)
            sys.exit()
    os.execv(sys.executable, [sys.executable, *_arguments])  # the nursery has died
