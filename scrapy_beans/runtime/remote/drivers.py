"""From a URL to fsspec's driver for it, and what the drivers for SFTP, WebDAV and WebHDFS need besides."""

import logging
import re
from collections.abc import Callable, Container
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from scrapy_beans.errors import SettingsError
from scrapy_beans.extras import needing

TIMEOUT = 30
"""The seconds for which an SFTP, WebDAV or WebHDFS server may be silent."""
# One letter is a Windows drive.
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)


def foreign_scheme(url: object, known: Container[str]) -> str | None:
    """The URL's scheme. None if it is a known one, or if this is a path."""
    found = _SCHEME.match(str(url))
    return found[1].lower() if found and found[1].lower() not in known else None


def driver_for(scheme: str, setting: str) -> "Driver":
    """Raises `SettingsError`, with what to install, if there is none. It connects to nothing."""
    unknown = f"{setting}: there is no storage for {scheme}://"
    if scheme in ("http", "https"):
        raise SettingsError(f"{unknown}. For a WebDAV server, use webdav://.")
    with needing("fsspec", f"{setting}: Scrapy has no storage for {scheme}://, so it"):
        import fsspec  # type: ignore[import-untyped]
    try:
        filesystem = fsspec.get_filesystem_class(scheme)
    except ValueError:
        raise SettingsError(f"{unknown} in Scrapy or fsspec. Check its spelling, or install its driver.") from None
    except ImportError as error:
        raise SettingsError(f"{setting}: the driver for {scheme}:// is missing. {str(error).rstrip('.')}.") from error
    # Even at the level INFO, these log many lines for each file.
    for library in map(logging.getLogger, ("paramiko", "azure")):
        library.setLevel(library.level or logging.WARNING)
    return _DRIVERS.get(scheme, Driver)(filesystem, fsspec.config.apply_config(filesystem, {}))


class Driver:
    """One of fsspec's filesystem classes, with the options that fsspec's configuration has for it."""

    def __init__(self, filesystem: Any, configured: dict[str, Any]) -> None:
        self.filesystem = filesystem
        self._configured = configured

    def locate(self, url: str) -> tuple[dict[str, Any], str]:
        """The options to connect with, and the path."""
        given = self.filesystem._get_kwargs_from_urls(url)
        if "url_query" in given:
            raise ValueError("the URL cannot have a ?. Give the driver's options in fsspec's configuration")
        given.pop("url_fragment", None)
        for name in given.keys() & {"user", "username", "password"}:
            given[name] = unquote(given[name])
        return self._configured | given, self.filesystem._strip_protocol(url)

    def connect(self, options: dict[str, Any]) -> Any:
        # fsspec's cache would hand back a connection that has died.
        return self.filesystem(**options, skip_instance_cache=True)

    def disconnect(self, fs: Any) -> None:
        """fsspec has no call for this, so most drivers are left to the garbage collector."""

    def rename(self, fs: Any, old: str, new: str) -> None:
        """If `new` exists, this may replace it, raise, or do nothing."""
        fs.mv(old, new)

    def open_new(self, fs: Any, path: str) -> Any:
        return fs.open(path, "wb")


class SftpDriver(Driver):
    def connect(self, options: dict[str, Any]) -> Any:
        from scrapy_beans.runtime.remote.known_hosts import KnownHostsFileSystem

        filesystem: Callable[..., Any] = self.filesystem if "host_key_policy" in options else KnownHostsFileSystem
        options = {"timeout": TIMEOUT} | options | {"host": options["host"].strip("[]")}
        fs = filesystem(**options, skip_instance_cache=True)
        fs.ftp.get_channel().settimeout(options["timeout"])
        return fs

    def disconnect(self, fs: Any) -> None:
        fs.client.close()

    def rename(self, fs: Any, old: str, new: str) -> None:
        try:
            fs.mv(old, new)
        except OSError:
            # fsspec uses an extension of OpenSSH's, which not every server has.
            fs.ftp.rename(old, new)

    def open_new(self, fs: Any, path: str) -> Any:
        file = fs.open(path, "wb")
        # Otherwise each 32 KiB waits for its reply.
        file.set_pipelined()
        return file


class WebdavDriver(Driver):
    def locate(self, url: str) -> tuple[dict[str, Any], str]:
        """webdav4 reads all of a URL as a path under its `base_url`. We also take a URL that names its server."""
        parts = urlsplit(url)
        options: dict[str, Any] = {"timeout": TIMEOUT, **self._configured}
        path = url.partition("://")[2]
        if "base_url" not in options or re.search("[@:]", parts.netloc):
            options["base_url"] = f"https://{parts.netloc.rpartition('@')[2]}"
            path = path.removeprefix(parts.netloc)
            if parts.username:
                options["auth"] = unquote(parts.username), unquote(parts.password or "")
        if isinstance(options.get("auth"), list):
            options["auth"] = tuple(options["auth"])
        return options, path.strip("/")

    def disconnect(self, fs: Any) -> None:
        fs.client.http.close()

    def rename(self, fs: Any, old: str, new: str) -> None:
        """The driver's own `mv` copies the file, and replaces none."""
        fs.client.move(old, new, overwrite=True)


class WebhdfsDriver(Driver):
    def connect(self, options: dict[str, Any]) -> Any:
        fs = super().connect(options)
        # The driver has no option for this, and would wait for ever.
        fs.session.request = partial(fs.session.request, timeout=options.get("timeout", TIMEOUT))
        # It reads from a data node with `get`, and would take the text of an error for the file's content.
        fs.session.get = partial(fs.session.get, hooks={"response": lambda reply, **_: reply.raise_for_status()})
        return fs

    def rename(self, fs: Any, old: str, new: str) -> None:
        """The driver's own `mv` replaces no file."""
        fs._call("RENAME", "put", old, destination=new, renameoptions="OVERWRITE")


_DRIVERS: dict[str, type[Driver]] = {
    "sftp": SftpDriver,
    "ssh": SftpDriver,
    "webdav": WebdavDriver,
    "dav": WebdavDriver,
    "webhdfs": WebhdfsDriver,
}
