"""Functions that hold state or start slowly, and a database for them."""

import functools
import subprocess
from pathlib import Path
from typing import Any

from harness import images, oci, tools
from harness.daemons import Daemon, accepts
from harness.resources import Resource, function

POSTGRES_PORT = 5432
# PostgreSQL will not run as root. This changes only what it sees, and ends its shared memory.
AS_A_USER = ["unshare", "--user", "--map-user=1", "--ipc"]


@functools.cache
def python_image() -> Path:
    return images.python_function("services", "waiter")


def waiter(name: str, **spec: Any) -> Resource:
    return function(name, python_image(), **spec)


def ledger(name: str, **spec: Any) -> Resource:
    return function(name, python_image(), args=["functions.services.ledger"], **spec)


@functools.cache
def java_image(*modules: str) -> Path:
    """`functions/java`, on a runtime that holds only the JDK's HTTP server and `modules`."""
    jdk = Path(tools.program("javac")).resolve().parent
    source = images.FUNCTIONS / "java/Greeter.java"
    wanted = ",".join(["jdk.httpserver", *modules])

    def build(directory: Path) -> None:
        link = [str(jdk / "jlink"), "--add-modules", wanted, f"--output={directory / 'jre'}"]
        subprocess.run(link, check=True)
        subprocess.run([jdk / "javac", "-d", directory / "app", source], check=True)

    built = images.cached("java", f"{jdk} {wanted}".encode() + source.read_bytes(), build)
    files = oci.tree(built, "") | {"/app/Greeter.java": source}
    native = [path for path in files.values() if path.suffix == ".so"]
    system = {at: path for at, path in oci.libraries(native).items() if str(built) not in at}
    layout = images.DIRECTORY / "-".join(["java", *modules])
    command = {"Entrypoint": ["/jre/bin/java"], "Cmd": ["-cp", "/app", "Greeter"]}
    return oci.build(layout, [files | system], **command)


class Postgres(Daemon):
    """Trusts anyone, so start it in a private network. Make it before entering that."""

    def __init__(self, directory: Path, address: str) -> None:
        self.address = address
        programs = Path(tools.program("postgres")).resolve().parent
        self._psql = programs / "psql"
        data = directory / "postgres"
        create = [programs / "initdb", "--no-sync", "--auth=trust", "--username=postgres", data]
        subprocess.run([*AS_A_USER, *map(str, create)], check=True, stdout=subprocess.DEVNULL)
        (data / "pg_hba.conf").write_text("host all all all trust\n")
        settings = {
            "listen_addresses": address,
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",
            "fsync": "off",
            "log_connections": "on",
            "lc_messages": "C",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = [*AS_A_USER, programs / "postgres", "-D", data, *options]
        super().__init__(command, directory / "postgres.log", self._is_ready)

    def query(self, sql: str) -> list[str]:
        """One line for each row. Call it from inside the server's network."""
        url = f"postgresql://postgres@{self.address}/postgres"
        command = [str(self._psql), "--no-psqlrc", "--tuples-only", "--no-align", "-c", sql, url]
        return subprocess.check_output(command, text=True).splitlines()

    def connections_ever(self, user: str) -> int:
        return self.output.count(f"connection authorized: user={user} ")

    def _is_ready(self) -> bool:
        is_open = "ready to accept connections" in self.output
        return is_open and accepts(self.address, POSTGRES_PORT)
