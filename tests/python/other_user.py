"""Connects to a loopback port as another user of the machine would."""

import os
import socket
import threading

import pytest

NOBODY = 65534
SWITCHING = threading.Lock()  # The effective user is the whole process's.
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can open a socket as another user")


def connect_as_another_user(port: int) -> socket.socket:
    with SWITCHING:
        os.seteuid(NOBODY)
        try:
            client = socket.socket()
        finally:
            os.seteuid(0)
    client.connect(("127.0.0.1", port))
    return client
