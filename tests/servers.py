"""Real servers on loopback, for the tests and the benchmarks."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support import wait_until


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    def __init__(self):
        self.port, self.directory = find_free_port(), Path(tempfile.mkdtemp(prefix="graphtsc-test-"))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory)


class Mosquitto(Server):
    def __init__(self):
        super().__init__()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config = (
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\nmax_inflight_messages 1000\n"
            f"persistence true\npersistence_location {self.directory}/\nset_tcp_nodelay true\n"
        )

    def start(self):
        (config := self.directory / "mosquitto.conf").write_text(self.config + "user root\n" * (os.geteuid() == 0))
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        self.process = subprocess.Popen([program, "-c", config], stderr=subprocess.DEVNULL, cwd=self.directory)
        wait_until(lambda: is_listening(self.port), 20)

    def stop(self):
        self.process.terminate()
        self.process.wait()


class Postgres(Server):
    def __init__(self):
        super().__init__()
        self._user, self._names = "postgres" if os.geteuid() == 0 else None, itertools.count()
        if self._user:
            shutil.chown(self.directory, self._user)
        self._run_tool("initdb", "-D", "data", "-U", "twin", "-A", "trust", "-E", "UTF8", "--no-sync")

    def _run_tool(self, name, *arguments):
        program = next(iter(sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))), name)
        subprocess.run(
            [program, *arguments], user=self._user, cwd=self.directory, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        self._run_tool(
            "pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", f"-p {self.port} -h 127.0.0.1 -k {self.directory}"
        )

    def stop(self):
        self._run_tool("pg_ctl", "stop", "-w", "-D", "data", "-m", "fast")

    def create_database(self):
        name = f"log{next(self._names)}"
        self._run_tool("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "twin", name)
        return f"postgresql://twin:hush-hush@127.0.0.1:{self.port}/{name}"
