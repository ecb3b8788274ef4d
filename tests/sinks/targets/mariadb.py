import signal
import subprocess
from pathlib import Path

from tests.sinks.sql_target import SqlServer
from tests.support.servers import program

SETUP = """\
create database shop character set latin1;
create user beans@'127.0.0.1' identified by 's3cret';
grant all on *.* to beans@'127.0.0.1' with grant option;
"""


class Server(SqlServer):
    stop_signal = signal.SIGKILL

    def __init__(self, folder):
        names = ("mariadb-install-db", "mariadbd")
        install, server = (program(name, "apt install mariadb-server", ["/usr/sbin"]) for name in names)
        self.prepare()
        home = Path(self.home.name)
        (home / "setup.sql").write_text(SETUP)
        common = ["--no-defaults", f"--datadir={home}/data", "--innodb-log-file-size=8M", "--skip-name-resolve"]
        # A server that starts deletes the temporary tables that it finds, so two must not share a folder for them.
        common.append(f"--tmpdir={home}")
        subprocess.run([install, *common, "--skip-test-db"], check=True, **self.identity)
        address = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={home}/socket"]
        # The sink must not count on a strict mode, on UTC or on a default of UTF-8.
        lax = ["--sql-mode=", "--default-time-zone=+09:00", "--innodb-flush-log-at-trx-commit=0"]
        command = [server, *common, *address, *lax, f"--init-file={home}/setup.sql"]
        self.start(command, "mysql", "pymysql", "beans:s3cret", "shop")
