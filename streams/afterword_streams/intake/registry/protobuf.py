"""A Protobuf record as JSON, with the field names of its `.proto` file."""

import base64
import importlib
import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import msgspec
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message

from afterword_streams.intake.registry.framing import Decoded, FieldPath, varint

_OWN_NAME = "afterword-record.proto"
_BUILT_IN = re.compile(r"((?:google/protobuf|google/type|confluent|confluent/type)/\w+)\.proto")
"""Files that registries assume and do not list as references."""
_BASE64 = re.compile(r"[A-Za-z0-9+/=]+")
_UNREADABLE = json_format.Error, DecodeError, TypeError, ValueError

_Files = dict[str, FileDescriptorProto]
"""By name, each after those that it imports."""


def decoder(schema: str, imports: Mapping[str, str]) -> Callable[[bytes], Decoded]:
    """`imports` holds the files that it imports, by name, each after those that it needs."""
    files: _Files = {}
    for name, text in (*imports.items(), (_OWN_NAME, schema)):
        files[name] = _described(text, files)
        files[name].name = name
    pool = DescriptorPool()
    for each in files.values():
        pool.Add(each)

    def to_json(payload: bytes) -> Decoded:
        descriptor, start = _message_type(pool.FindFileByName(_OWN_NAME), files[_OWN_NAME], payload)
        message = message_factory.GetMessageClass(descriptor).FromString(payload[start:])
        unreadable = []
        try:
            value = _as_dict(message)
        except _UNREADABLE:
            unreadable = _clear_unreadable(message)
            value = _as_dict(message)
        zeros = _add_defaults(message, value)
        return Decoded(msgspec.json.encode(value), zeros, unreadable)

    return to_json


def _described(text: str, files: _Files) -> FileDescriptorProto:
    """Its source, or the compiled file if a registry hands back what a producer registered."""
    if _BASE64.fullmatch(text):
        file = FileDescriptorProto.FromString(base64.b64decode(text))
        _add_built_in(" ".join(file.dependency), files)
        return file
    _add_built_in(" ".join(re.findall(r"\bimport\b[^;]*", text)), files)
    return _compiled(text, files)


def _add_built_in(imports: str, files: _Files) -> None:
    def add(file: FileDescriptor) -> None:
        for each in file.dependencies:
            add(each)
        files.setdefault(file.name, FileDescriptorProto.FromString(file.serialized_pb))

    for path in _BUILT_IN.findall(imports):
        package = "confluent_kafka.schema_registry." if path.startswith("confluent") else ""
        if f"{path}.proto" not in files:
            add(importlib.import_module(f"{package}{path.replace('/', '.')}_pb2").DESCRIPTOR)


def _compiled(source: str, files: _Files) -> FileDescriptorProto:
    from grpc_tools import protoc

    with tempfile.TemporaryDirectory() as name:
        own, known, out = (Path(name, each) for each in (_OWN_NAME, "known", "out"))
        own.write_text(source, encoding="utf-8")
        known.write_bytes(FileDescriptorSet(file=files.values()).SerializeToString())
        flags = [f"--proto_path={name}", f"--descriptor_set_in={known}", f"--descriptor_set_out={out}"]
        if protoc.main(["protoc", *flags, str(own)]):
            raise ValueError("it does not compile")
        return FileDescriptorSet.FromString(out.read_bytes()).file[0]


def _message_type(
    file: FileDescriptor, source: FileDescriptorProto, payload: bytes
) -> tuple[Descriptor, int]:
    """The payload opens with a count and that many indexes, all doubled. No index means the first message."""
    count, at = varint(payload, 0)
    indexes = []
    for _ in range(count // 2):
        index, at = varint(payload, at)
        indexes.append(index // 2)
    first, *nested = indexes or [0]
    descriptor = file.message_types_by_name[source.message_type[first].name]
    for index in nested:
        descriptor = descriptor.nested_types[index]
    return descriptor, at


def _as_dict(message: Message) -> Any:
    pool = cast(DescriptorPool, message.DESCRIPTOR.file.pool)
    return json_format.MessageToDict(message, preserving_proto_field_name=True, descriptor_pool=pool)


def _is_well_known(message: Message) -> bool:
    return bool(message.DESCRIPTOR.full_name.startswith("google.protobuf."))


def _clear_unreadable(message: Message, path: FieldPath = ()) -> list[FieldPath]:
    """Such as an `Any` of a type that the schema does not import, or a time past the year 9999."""
    cleared = []
    for field, held in message.ListFields():
        if isinstance(held, Message) and not _is_well_known(held):
            cleared += _clear_unreadable(held, (*path, field.name))
        elif field.message_type and not field.is_extension:
            try:
                _as_dict(type(message)(**{field.name: held}))
            except _UNREADABLE:
                message.ClearField(field.name)
                cleared.append((*path, field.name))
    return cleared


def _add_defaults(message: Message, value: Any, path: FieldPath = ()) -> list[FieldPath]:
    """Protobuf writes neither false nor an enum's first value, yet they mean something: an opt-out, a role.

    An empty string or a zero stays absent, so that a time which was never set is not read as 1970.
    Returns the whole numbers that are absent for that reason.
    """
    zeros: list[FieldPath] = []
    if not isinstance(value, dict) or _is_well_known(message):
        return zeros
    for field in message.DESCRIPTOR.fields:
        held, here = getattr(message, field.name), (*path, field.name)
        if field.name not in value:
            if not (field.has_presence or field.is_repeated):
                if field.enum_type:
                    value[field.name] = field.enum_type.values[0].name
                elif field.type == FieldDescriptor.TYPE_BOOL:
                    value[field.name] = False
                elif isinstance(held, int):
                    zeros.append(here)
        elif isinstance(held, Message):
            zeros += _add_defaults(held, value[field.name], here)
        elif field.message_type and isinstance(value[field.name], list):
            for each, as_dict in zip(held, value[field.name], strict=True):
                zeros += _add_defaults(each, as_dict, here)
    return zeros
