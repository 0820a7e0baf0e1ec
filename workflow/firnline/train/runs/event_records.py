"""The records of a TensorBoard file.

They are encoded here because every library for it imports NumPy and protobuf, which takes longer
than a short job. The numbers are those of TensorFlow's event.proto and summary.proto.
"""

import struct
from array import array

import google_crc32c

_WALL_TIME, _STEP, _FILE_VERSION, _SUMMARY = b"\x09", b"\x10", b"\x1a", b"\x2a"
_VALUE, _TAG, _SIMPLE_VALUE = b"\x0a", b"\x0a", b"\x15"


def first_record() -> bytes:
    return _record(_FILE_VERSION + _sized(b"brain.Event:2"))


def scalar_record(tag: str, step: float, value: float, time: float) -> bytes:
    number = array("f", [value]).tobytes()  # Infinity if it is too large, where `struct` raises.
    scalar = _TAG + _sized(tag.encode(errors="replace")) + _SIMPLE_VALUE + number
    when = _WALL_TIME + struct.pack("<d", time) + _STEP + _varint(round(step) % 2**64)
    return _record(when + _SUMMARY + _sized(_VALUE + _sized(scalar)))


def _record(event: bytes) -> bytes:
    length = struct.pack("<Q", len(event))
    return length + _checksum(length) + event + _checksum(event)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32)


def _sized(data: bytes) -> bytes:
    return _varint(len(data)) + data


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
