"""SFTP to known servers only. fsspec's own driver reads no `known_hosts`, and gives the password to any server."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import paramiko  # type: ignore[import-untyped]
from fsspec.implementations.sftp import SFTPFileSystem  # type: ignore[import-untyped]

_FILES = ("/etc/ssh/ssh_known_hosts", "~/.ssh/known_hosts")


class KnownHostsFileSystem(SFTPFileSystem):  # type: ignore[misc]
    def _connect(self) -> None:
        self.client = paramiko.SSHClient()
        self.client.set_missing_host_key_policy(_RefuseUnknownHost())
        for name in _FILES:
            with suppress(OSError):
                _add_keys(self.client.get_host_keys(), Path(name).expanduser().read_text(errors="replace"))
        try:
            self.client.connect(self.host, **self.ssh_kwargs)
            self.ftp = self.client.open_sftp()
        except Exception:
            self.client.close()
            raise


def _add_keys(keys: Any, text: str) -> None:
    """paramiko's `load` gives up the whole file at a line that it cannot read, such as a certificate authority's."""
    for line in text.splitlines():
        with suppress(paramiko.hostkeys.InvalidHostKey, paramiko.SSHException):
            if not line.startswith("#") and (entry := paramiko.hostkeys.HostKeyEntry.from_line(line.strip())):
                for host in entry.hostnames:
                    keys.add(host, entry.key.get_name(), entry.key)


class _RefuseUnknownHost(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        host, _, port = hostname.removeprefix("[").partition("]:")
        raise paramiko.SSHException(
            f"the server's key, {key.fingerprint}, is not in ~/.ssh/known_hosts. If it is the right key, add it with: "
            f"ssh-keyscan -p {port or 22} {host} >> ~/.ssh/known_hosts"
        )
