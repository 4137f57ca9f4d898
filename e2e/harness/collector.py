"""A real OpenTelemetry collector, Rotel, and the spans that it says it has received."""

import ctypes.util
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from harness import tools
from harness.client import PATIENCE, Client
from harness.daemons import Daemon, accepts, free_port, wait_for

SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"


@dataclass(frozen=True)
class Span:
    name: str
    trace: str
    id: str
    parent: str
    start: str
    end: str
    status: str
    # With those of its resource.
    attributes: dict[str, str]


def install_collector() -> str:
    """Gives its path."""
    library = f"python{sys.version_info.major}.{sys.version_info.minor}"
    if not ctypes.util.find_library(library):
        tools.install_package(f"lib{library}")
    return tools.program("rotel-agent")


class Collector(Daemon):
    def __init__(self, directory: Path) -> None:
        self.port = free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        command = [install_collector(), "start", "--exporter=blackhole"]
        command += [f"--otlp-grpc-endpoint=127.0.0.1:{self.port}"]
        command += ["--otlp-http-endpoint=127.0.0.1:0"]
        command += ["--debug-log=traces", "--debug-log-verbosity=detailed"]
        log = directory / "collector.log"
        super().__init__(command, log, lambda: accepts("127.0.0.1", self.port))

    def spans(self, trace: str) -> list[Span]:
        spans = []
        # Only the start of another shows that a batch is whole.
        for batch in self.output.split("ResourceSpans #")[1:-1]:
            resource, *texts = batch.split("Span #")
            spans += [_span(resource, text) for text in texts]
        return [span for span in spans if span.trace == trace]

    def wait(self, trace: str, calls: int = 1) -> list[Span]:
        """A call's own span comes after its parts."""

        def whole() -> list[Span] | None:
            self._send_empty_batch()
            spans = self.spans(trace)
            count = sum("faas.invocation_id" in span.attributes for span in spans)
            return spans if count >= calls else None

        return wait_for(f"{calls} calls in the trace {trace}", whole)

    def _send_empty_batch(self) -> None:
        with Client(f"127.0.0.1:{self.port}").channel() as channel:
            export = channel.unary_unary(f"/{SERVICE}/Export")
            export(b"\x0a\x00", timeout=PATIENCE)


def _span(resource: str, text: str) -> Span:
    fields = dict(re.findall(r"^ *(\w[\w ]*?) *: *(.*)$", text, re.MULTILINE))
    names = ["Name", "Trace ID", "ID", "Parent ID", "Start time", "End time", "Status code"]
    name, trace, own, parent, start, end, status = (fields.get(name, "") for name in names)
    attributes = dict(re.findall(r"-> ([\w.]+): \w+\((.*)\)", resource + text))
    return Span(name, trace, own, parent, start, end, status, attributes)
