"""The listening socket."""

import socket

from gateway import hosting


def test_connections_send_a_body_without_waiting_for_its_headers_to_be_acknowledged():
    with (
        hosting.listen("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
    ):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
