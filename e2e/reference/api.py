"""The gRPC API, from the comments in the .proto files."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence

from google.protobuf import descriptor_pb2 as pb

from harness import tools
from reference.markdown import prose, table

PACKAGE = "corelane.v1"
INTRODUCTION = f"""\
Agents serve the package [`{PACKAGE}`](../../proto/corelane/v1) on port 7070.
[Calling functions](../calls.md) has the HTTP form of a call, and the reasons for a failure."""

File, Message, Field = pb.FileDescriptorProto, pb.DescriptorProto, pb.FieldDescriptorProto
# Where a declaration is in its file's descriptor: field numbers and indexes in turn.
Place = tuple[int, ...]


def page() -> Iterator[str]:
    yield "# gRPC API"
    yield INTRODUCTION
    for file in _compile():
        yield from filter(None, Source(file).declarations())


def _compile() -> Sequence[pb.FileDescriptorProto]:
    """Each file comes after those that it imports."""
    root = tools.ROOT / "proto"
    sources = sorted(root.glob(f"{PACKAGE.replace('.', '/')}/*.proto"))
    with tempfile.NamedTemporaryFile() as output:
        options = [f"-I{root}", "--include_source_info", f"--descriptor_set_out={output.name}"]
        subprocess.run([tools.program("protoc"), *options, *sources], check=True)
        return pb.FileDescriptorSet.FromString(output.read()).file


class Source:
    def __init__(self, file: pb.FileDescriptorProto) -> None:
        self.file = file
        self.comments = {
            tuple(location.path): prose(location.leading_comments + location.trailing_comments)
            for location in file.source_code_info.location
        }

    def declarations(self) -> Iterator[str]:
        for index, service in enumerate(self.file.service):
            yield from self._service(service, (File.SERVICE_FIELD_NUMBER, index))
        for index, message in enumerate(self.file.message_type):
            yield from self._message(message, (File.MESSAGE_TYPE_FIELD_NUMBER, index))
        for index, enum in enumerate(self.file.enum_type):
            yield from self._enum(enum, (File.ENUM_TYPE_FIELD_NUMBER, index))

    def _service(self, service: pb.ServiceDescriptorProto, place: Place) -> Iterator[str]:
        rows = (
            [
                f"`{method.name}`",
                "stream " * method.client_streaming + _link(method.input_type),
                "stream " * method.server_streaming + _link(method.output_type),
                self.comments[*place, service.METHOD_FIELD_NUMBER, index],
            ]
            for index, method in enumerate(service.method)
        )
        yield from (f"## {service.name}", self.comments[place])
        yield table(["Method", "Takes", "Gives", "Meaning"], rows)

    def _message(self, message: pb.DescriptorProto, place: Place) -> Iterator[str]:
        rows = [
            [
                f"`{field.name}`",
                _type(field, message),
                self.comments[*place, Message.FIELD_FIELD_NUMBER, index],
            ]
            for index, field in enumerate(message.field)
        ]
        yield from (f"### {message.name}", self.comments.get(place, ""))
        yield table(["Field", "Type", "Meaning"], rows) if rows else "It has no fields."
        for index, nested in enumerate(message.nested_type):
            if not nested.options.map_entry:
                yield from self._message(nested, (*place, Message.NESTED_TYPE_FIELD_NUMBER, index))
        for index, enum in enumerate(message.enum_type):
            yield from self._enum(enum, (*place, Message.ENUM_TYPE_FIELD_NUMBER, index))

    def _enum(self, enum: pb.EnumDescriptorProto, place: Place) -> Iterator[str]:
        rows = (
            [f"`{value.name}`", self.comments[*place, enum.VALUE_FIELD_NUMBER, index]]
            for index, value in enumerate(enum.value)
        )
        yield from (f"### {enum.name}", self.comments[place], table(["Value", "Meaning"], rows))


def _type(field: pb.FieldDescriptorProto, message: pb.DescriptorProto) -> str:
    for entry in message.nested_type:
        if entry.options.map_entry and field.type_name.endswith(f".{entry.name}"):
            return "map of " + " to ".join(_type(part, entry) for part in entry.field)
    scalar = Field.Type.Name(field.type).removeprefix("TYPE_").lower()
    name = _link(field.type_name) if field.type_name else scalar
    if field.label == Field.LABEL_REPEATED:
        return f"repeated {name}"
    if field.proto3_optional:
        return f"optional {name}"
    if field.HasField("oneof_index"):
        return f"{name}, one of `{message.oneof_decl[field.oneof_index].name}`"
    return name


def _link(type_name: str) -> str:
    name = type_name.rpartition(".")[2]
    return f"[{name}](#{name.lower()})"
