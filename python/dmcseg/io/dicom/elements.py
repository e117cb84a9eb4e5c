"""Values of DICOM attributes.

pydicom leaves an element as bytes until it is asked for, and then validates it. These functions take the
bytes, which is many times faster and accepts what scanners write in breach of the standard.
"""

import functools
import math
import struct
from collections.abc import Iterable
from typing import Any

from pydicom import Dataset
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.multival import MultiValue
from pydicom.valuerep import TEXT_VR_DELIMS

BINARY = {"US": "H", "UL": "L", "FD": "d", "FL": "f", "SS": "h"}
_vr = functools.cache(dictionary_VR)


class Elements:
    """The attributes of one or more datasets, by keyword. A later dataset overrides an earlier one."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self.by_tag: dict[int, Any] = {int(tag): item for each in datasets for tag, item in each.items()}

    def __contains__(self, keyword: str) -> bool:
        return keyword_dict[keyword] in self.by_tag

    def drop_cut_values(self) -> None:
        """Forget the element in which a truncated file ended."""
        for tag, element in list(self.by_tag.items()):
            if element.is_raw and len(element.value or b"") != element.length:
                del self.by_tag[tag]

    def raw(self, keyword: str) -> bytes | str:
        """Bytes as they were stored, or text if pydicom has converted them. Empty if absent."""
        element = self.by_tag.get(keyword_dict[keyword])
        value = None if element is None else element.value
        if value is None or isinstance(value, bytes):
            return value or ""
        return "\\".join(map(str, value)) if isinstance(value, MultiValue | list) else str(value)

    def text(self, keyword: str) -> str:
        value = self.raw(keyword)
        if isinstance(value, bytes) and (not value.isascii() or b"\x1b" in value):
            encodings = convert_encodings(self.text("SpecificCharacterSet").split("\\"))
            value = decode_bytes(value, encodings, TEXT_VR_DELIMS)
        return (value.decode() if isinstance(value, bytes) else value).strip(" \0")

    def numbers(self, keyword: str, count: int) -> tuple[float, ...] | None:
        """The first `count` values, or None unless there are that many finite numbers."""
        tag = keyword_dict[keyword]
        if tag not in self.by_tag:
            return None
        value, code = self.raw(keyword), BINARY.get(_vr(tag))
        try:
            if code and isinstance(value, bytes):
                order = "<" if self.by_tag[tag].is_little_endian else ">"
                found = struct.unpack_from(f"{order}{count}{code}", value)
            else:
                text = value.decode() if isinstance(value, bytes) else value
                found = tuple(map(float, text.rstrip("\0").split("\\")[:count]))
        except (ValueError, struct.error):
            return None
        return found if len(found) == count and math.isfinite(sum(found)) else None

    def number(self, keyword: str) -> float | None:
        found = self.numbers(keyword, 1)
        return None if found is None else found[0]

    def integer(self, keyword: str) -> int | None:
        found = self.numbers(keyword, 1)
        return None if found is None else int(found[0])
