import signal
import subprocess
from pathlib import Path

from tests.sinks.sql_target import SqlServer
from tests.support.servers import program


class Server(SqlServer):
    stop_signal = signal.SIGQUIT

    def __init__(self, folder):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb, postgres = (program(name, "apt install postgresql", folders) for name in ("initdb", "postgres"))
        self.prepare()
        Path(self.home.name, "password").write_text("s3cret")
        login = ["-U", "beans", "-A", "scram-sha-256", "--pwfile", "password"]
        subprocess.run([initdb, "-D", "data", "-N", "-E", "UTF8", "--no-locale", *login], check=True, **self.identity)
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        # A zone other than UTC shows any datetime that depends on the server's.
        command = [postgres, "-D", "data", "-F", "-c", "timezone=Asia/Tokyo", *address]
        self.start(command, "postgresql", "psycopg", "beans:s3cret", "postgres")
