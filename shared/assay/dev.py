"""The processes behind `assay dev`: a gRPC server for each location, the daemon and the UI, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sysconfig
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from assay.dagster.workspace import dagster_home, entries, open_instance
from assay.errors import AssayError
from assay.settings import Settings

HOST = "127.0.0.1"


def _claim(port: int = 0) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise AssayError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
        return int(probe.getsockname()[1])


class Stack:
    def __init__(self, settings: Settings, port: int) -> None:
        self.settings, self.ports = settings, {"webserver": _claim(port)}
        self.url = f"http://{HOST}:{self.ports['webserver']}"
        self.logs = settings.state / "logs"
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self.commands: dict[str, list[str]] = {}
        self.locations = entries(settings.root)
        for entry in self.locations:
            self.ports[entry.name] = _claim()
            target = ["--python-file", str(entry.file)] if entry.file else ["--module-name", str(entry.module)]
            self.commands[entry.name] = [
                *("dagster", "code-server", "start", "--host", HOST, "--port", str(self.ports[entry.name]), *target),
                *("--working-directory", str(entry.folder), "--location-name", entry.name),
                *(("--attribute", entry.attribute) if entry.attribute else ()),
            ]
        self.servers = settings.state / "servers.yaml"
        self.commands["daemon"] = ["dagster-daemon", "run", "--workspace", str(self.servers)]
        self.commands["webserver"] = ["dagster-webserver", "--workspace", str(self.servers), "--host", HOST]
        self.commands["webserver"] += ["--port", str(self.ports["webserver"])]
        self.environment = {"ASSAY_DAGSTER_URL": self.url, **os.environ, "DAGSTER_DISABLE_TELEMETRY": "1"}
        self.environment["DAGSTER_HOME"] = str(dagster_home(settings))

    def __enter__(self) -> Self:
        self.logs.mkdir(parents=True, exist_ok=True)
        servers = [{"host": HOST, "port": self.ports[e.name], "location_name": e.name} for e in self.locations]
        self.servers.write_text(json.dumps({"load_from": [{"grpc_server": server} for server in servers]}))
        with open_instance(self.settings):  # makes its tables once, before several processes race to
            pass
        try:
            self.start(*(entry.name for entry in self.locations))
            self.start("daemon", "webserver")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(*self.running)

    def start(self, *names: str) -> None:
        for name in names:
            program, *arguments = self.commands[name]
            with (self.logs / f"{name}.log").open("ab") as log:
                self.running[name] = subprocess.Popen(
                    [Path(sysconfig.get_path("scripts"), program), *arguments],
                    cwd=self.settings.root,
                    env=self.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        for name in names:
            while name in self.ports and not _listens(self.ports[name]):
                self.raise_if_ended()
                time.sleep(0.2)

    def stop(self, *names: str) -> None:
        """Each has its own process group, which holds the servers and runs that it started."""
        stopping = [self.running.pop(name) for name in names]
        for process in stopping:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
        deadline = time.monotonic() + 10
        for process in stopping:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def raise_if_ended(self) -> None:
        for name, process in self.running.items():
            if process.poll() is not None:
                log = self.logs / f"{name}.log"
                last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise AssayError(f"The {name} process ended: {last} (see {log})")


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
