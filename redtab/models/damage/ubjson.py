"""Reading XGBoost's binary format, so that it can be checked."""

import struct
from typing import Any

import numpy as np

from redtab.core.errors import ModelError
from redtab.solver.ensemble import damaged

_NUMBERS = {
    ord(marker): struct.Struct(f">{code}")
    for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)
}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_LENGTH = struct.Struct(">cQ")


class Ubjson:
    """The part of UBJSON that XGBoost writes. Its own reader does not stop at the data's end."""

    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def value(self) -> Any:
        marker = self._take(1)[0]
        if marker == ord("{"):
            entries = {}
            while not self._skip(b"}"):
                name = self._text()
                entries[name] = self.value()
            return entries
        if marker == ord("[") and self._skip(b"#"):
            return [self.value() for _ in range(self._length())]
        if marker == ord("[") and self._skip(b"$"):
            number = _NUMBERS.get(self._take(1)[0])
            if number and self._skip(b"#"):
                return np.frombuffer(self._take(self._length() * number.size), number.format)
        if marker == ord("S"):
            return self._text()
        if number := _NUMBERS.get(marker):
            return number.unpack(self._take(number.size))[0]
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        raise self._unreadable()

    def _text(self) -> str:
        return self._take(self._length()).decode()

    def _length(self) -> int:
        marker, length = _LENGTH.unpack(self._take(_LENGTH.size))
        if marker != b"L":
            raise self._unreadable()
        return int(length)

    def _skip(self, marker: bytes) -> bool:
        found = self.data.startswith(marker, self.at)
        self.at += found
        return found

    def _take(self, count: int) -> bytes:
        if self.at + count > len(self.data):
            raise damaged("it is cut short")
        self.at += count
        return self.data[self.at - count : self.at]

    def _unreadable(self) -> ModelError:
        return damaged(f"it cannot be read past byte {self.at:,}")
