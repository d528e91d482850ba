"""Finding the local user at the client end of a TCP connection, in Linux's socket tables."""

import struct
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

type Address = tuple[str, int]


def find_peer_user_id(client: Address, server: Address) -> int | None:
    """Return the uid that owns the socket from `client` to `server`, or None if this machine lists no open one."""
    with suppress(OSError, ValueError):
        is_ipv4 = ip_address(client[0]).version == 4
        for table, prefix in (("tcp", ""), ("tcp6", "::ffff:")) if is_ipv4 else (("tcp6", ""),):
            endpoints = [_format_endpoint(prefix + host, port) for host, port in (client, server)]
            for line in Path("/proc/net", table).read_text().splitlines()[1:]:
                _, local, remote, _, _, _, _, user_id, _, inode, *_ = line.split()
                if [local, remote] == endpoints and inode != "0":  # a closed socket has inode 0, and may show uid 0
                    return int(user_id)
    return None


def _format_endpoint(host: str, port: int) -> str:
    """The tables give an address as hexadecimal 32-bit words in native byte order."""
    words = struct.iter_unpack("=I", ip_address(host).packed)
    return f"{''.join(f'{word:08X}' for (word,) in words)}:{port:04X}"
