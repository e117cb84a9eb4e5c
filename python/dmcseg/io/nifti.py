"""Single-file NIfTI-1 and NIfTI-2.

nibabel is the tests' oracle for this module. It is not used here because importing it also imports pydicom
and SciPy, which takes longer than segmenting a whole brain.
"""

import math
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from ..control import Control
from ..errors import InputError
from ..limits import check_size
from .volume import DEFLATE_RATIO, REVERSE_AXES, Volume, check_stored

# Each field that we use, with its type and byte offset in NIfTI-1 and in NIfTI-2.
FIELDS = {
    "sizeof_hdr": (("i4", 0), ("i4", 0)),
    "magic": (("S3", 344), ("S3", 4)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "intent_code": (("i2", 68), ("i4", 504)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scaling": (("2f4", 112), ("2f8", 176)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("(3,4)f4", 280), ("(3,4)f8", 400)),
}
HEADER_BYTES = (348, 540)
DTYPES = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    64: "f8",
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
    1280: "u8",
}
MM_PER_UNIT = {1: 1000.0, 3: 0.001}
UNIT_MM, SCANNER_SPACE, INTENT_LABEL = 2, 1, 1002
CHUNK = 1 << 22
"""Bytes read or written between looks at the clock."""


def read(path: Path, control: Control) -> list[Volume]:
    """One volume for each position on the fourth axis."""
    with path.open("rb") as file:
        zipped = file.peek(2)[:2] == b"\x1f\x8b"
        stream: Any = igzip.IGzipFile(fileobj=file) if zipped else file
        header, order = _read_header(stream)
        shape, count = _shape(header)
        if int(header["datatype"]) not in DTYPES:
            raise InputError("it holds complex or color values; give a magnitude image")
        dtype = np.dtype(order + DTYPES[int(header["datatype"])])
        start = max(int(header["vox_offset"]), int(header["sizeof_hdr"]) + 4)
        size = count * math.prod(shape) * dtype.itemsize
        check_stored(start + size, path.stat().st_size, DEFLATE_RATIO if zipped else 1)
        stream.seek(start)
        data = np.empty(size, np.uint8)
        for done in range(0, size, CHUNK):
            control.check()
            part = data[done : done + CHUNK]
            check_stored(done + part.size, done + stream.readinto(part.data))
        stream.read(1)  # Reaching the end is what verifies the gzip checksum.
    values = data.view(dtype).astype(dtype.newbyteorder("="), copy=False).reshape(count, *shape)
    slope, intercept = header["scaling"].tolist()
    intercept = intercept if math.isfinite(intercept) else 0.0
    if math.isfinite(slope) and slope != 0 and (slope, intercept) != (1, 0):
        values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
        values *= slope
        values += intercept
    geometry = _geometry(header, len(shape))
    return [Volume(array=array, **geometry) for array in values]


def write(path: Path, array: NDArray, affine: NDArray, control: Control, *, labels: bool = False) -> None:
    """`array` is (row, column), (slice, row, column) or (volume, slice, row, column)."""
    version = int(max(array.shape) > np.iinfo(np.int16).max)
    sform = affine[:, REVERSE_AXES]
    steps = np.linalg.norm(sform[:3, :3], axis=0)
    quaternion, handedness = _quaternion(sform[:3, :3] / steps)
    raw = bytearray(HEADER_BYTES[version] + 4)
    header = np.frombuffer(raw, _layout(version, "<"), count=1)
    fields = {
        "sizeof_hdr": HEADER_BYTES[version],
        "magic": f"n+{version + 1}",
        "dim": [array.ndim, *array.shape[::-1]] + [1] * (7 - array.ndim),
        "intent_code": INTENT_LABEL if labels else 0,
        "datatype": next(code for code, name in DTYPES.items() if name == array.dtype.str[1:]),
        "bitpix": 8 * array.itemsize,
        "pixdim": [handedness, *steps, 1, 1, 1, 1],
        "vox_offset": len(raw),
        "scaling": [1, 0],
        "xyzt_units": UNIT_MM,
        "qform_code": SCANNER_SPACE,
        "sform_code": SCANNER_SPACE,
        "quatern": quaternion,
        "qoffset": sform[:3, 3],
        "srow": sform[:3],
    }
    for name, value in fields.items():
        header[name] = value
    if version:
        raw[8:12] = b"\r\n\x1a\n"
    data = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
    with path.open("wb") as file:
        zipped = path.suffix.lower() == ".gz"
        # With no name or time in the gzip header, equal images make equal files.
        stream: Any = igzip.IGzipFile("", "wb", 1, file, mtime=0) if zipped else file
        with stream:
            stream.write(raw)
            for done in range(0, data.size, CHUNK):
                control.check()
                stream.write(data[done : done + CHUNK].data)


def _layout(version: int, order: str) -> np.dtype:
    formats, offsets = zip(*(places[version] for places in FIELDS.values()), strict=True)
    layout: Any = {"names": list(FIELDS), "formats": formats, "offsets": offsets}
    return np.dtype(layout | {"itemsize": HEADER_BYTES[version]}).newbyteorder(order)  # type: ignore[call-overload]


def _read_header(stream: IO[bytes]) -> tuple[Any, str]:
    raw = stream.read(HEADER_BYTES[0])
    for version, size in enumerate(HEADER_BYTES):
        for order, name in (("<", "little"), (">", "big")):
            if int.from_bytes(raw[:4], name) == size:  # type: ignore[arg-type]
                header = np.frombuffer(raw + stream.read(size - len(raw)), _layout(version, order))[0]
                if header["magic"] == f"n+{version + 1}".encode():
                    return header, order
    raise InputError("it is not a NIfTI image")


def _shape(header: Any) -> tuple[tuple[int, ...], int]:
    """The shape of one volume, and the number of volumes."""
    ndim, *lengths = header["dim"].tolist()
    lengths = lengths[:ndim]
    if not 1 <= ndim <= 7 or min(lengths) < 1:
        raise InputError(f"its header gives the impossible size {lengths}")
    if sum(length > 1 for length in lengths[3:]) > 1:
        raise InputError(f"it has the size {lengths}; only one axis beyond the third can hold contrasts")
    shape, count = (*lengths[:3][::-1],), math.prod(lengths[3:])
    check_size("the image", shape, count)
    return shape if ndim > 1 else (1, *shape), count


def _geometry(header: Any, ndim: int) -> dict[str, Any]:
    steps = np.abs(header["pixdim"][1:4].astype(float))
    known = np.isfinite(steps) & (steps > 0)
    steps[~known] = 1
    affine = np.diag([*steps, 1.0])
    notes: tuple[str, ...] = ()
    if header["qform_code"] > 0:
        affine[:3, :3] = _rotation(header["quatern"].astype(float)) * steps
        affine[:3, 2] *= -1 if header["pixdim"][0] < 0 else 1
        affine[:3, 3] = header["qoffset"]
    if header["sform_code"] > 0:
        sform = header["srow"].astype(float)
        if header["dim"][0] < 3 or header["dim"][3] == 1:
            known[2] = sform[:, 2].any()
            if not known[2]:
                normal = np.cross(sform[:, 0], sform[:, 1])
                sform[:, 2] = normal / (np.linalg.norm(normal) or 1)
        else:
            known[2] = True
        known[:2] = True
        # The float32 quaternion of a near half turn is good to about 1e-3.
        if header["qform_code"] > 0 and not np.allclose(sform, affine[:3], rtol=0, atol=0.005 * steps.max()):
            notes = ("its qform and sform disagree, and the sform was used",)
        affine[:3] = sform
    affine[:3] *= MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    return {
        "affine": affine[:, REVERSE_AXES],
        "calibrated": (bool(known[2]) and ndim == 3, bool(known[1]), bool(known[0])),
        "placed": bool(header["qform_code"] > 0 or header["sform_code"] > 0),
        "notes": notes,
    }


def _rotation(vector: NDArray) -> NDArray:
    """The matrix of the unit quaternion with this vector part."""
    rest = 1 - vector @ vector
    a = math.sqrt(rest) if rest > 1e-7 else 0.0  # Below this is the rounding of a half turn.
    b, c, d = vector if a else vector / np.linalg.norm(vector)
    cross = np.array([[0, -d, c], [d, 0, -b], [-c, b, 0]])
    return np.eye(3) + 2 * a * cross + 2 * cross @ cross


def _quaternion(directions: NDArray) -> tuple[NDArray, int]:
    """The vector part of the rotation nearest to `directions`, and -1 if its last axis must be mirrored."""
    handedness = 1 if np.linalg.det(directions) > 0 else -1
    m = directions * [1, 1, handedness]
    # The quaternion q maximizes trace(R(q)^T m), a quadratic form in q, so it is the form's top eigenvector.
    form = np.empty((4, 4))
    form[0, 0] = np.trace(m)
    form[0, 1:] = form[1:, 0] = m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1]
    form[1:, 1:] = m + m.T - np.trace(m) * np.eye(3)
    q = np.linalg.eigh(form)[1][:, -1]
    return q[1:] * (1 if q[0] >= 0 else -1), handedness
