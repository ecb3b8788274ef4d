"""Where the console listens, and the token that opens it."""

import re
import secrets
import socket
import sys
from ipaddress import ip_address

from scrapy.settings import BaseSettings

from scrapy_beans.config import ConsoleConfig
from scrapy_beans.errors import SettingsError

_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")


class Access:
    """Takes its port at once, so that one which is in use stops a crawl before it begins."""

    def __init__(self, settings: BaseSettings) -> None:
        self._config = config = ConsoleConfig.from_settings(settings)
        self.token = config.token or secrets.token_urlsafe(24)
        family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
        try:
            self.socket = socket.create_server((config.host, config.port or 0), family=family)
        except OSError as error:
            raise SettingsError(
                f"The console cannot listen on {config.host}, port {config.port}: {error.strerror}. "
                "Check BEANS_CONSOLE_HOST, or set another BEANS_CONSOLE_PORT; 0 picks a free one."
            ) from None
        address, self.port = self.socket.getsockname()[:2]
        self._address = ip_address(address)

    @property
    def url(self) -> str:
        host = "localhost" if self._address.is_unspecified else self._config.host
        return f"http://[{host}]:{self.port}/" if ":" in host else f"http://{host}:{self.port}/"

    def show_link(self) -> None:
        """Not through the log, which may be silenced, and is kept and shared."""
        token = "  (add your BEANS_CONSOLE_TOKEN)" if self._config.token else self.token
        print(f"Console: {self.url}?token={token}", file=sys.stderr, flush=True)

    def is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="backslashreplace"), self.token.encode())

    def is_own_host(self, header: str) -> bool:
        """Another site can point a name of its own at this machine. The port may be a tunnel's."""
        if not (match := _HOST_HEADER.fullmatch(header.lower())):
            return False
        name, is_public = match[1] or match[2], not self._address.is_loopback
        try:
            return ip_address(name).is_loopback or is_public
        except ValueError:
            is_machine = is_public and name == socket.gethostname().lower()
            return is_machine or name in ("localhost", self._config.host.lower())
