"""From DICOM headers, classic or enhanced, to one record for each frame."""

import io
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from pydicom import Dataset, dcmread, uid
from pydicom.datadict import keyword_dict
from pydicom.tag import Tag

from ...control import Control
from ...errors import Error, InputError
from ...limits import check_size
from .elements import Elements
from .subject import KEYWORDS, Subject

PIXEL_OPTIONS = {
    "rows": "Rows",
    "columns": "Columns",
    "samples_per_pixel": "SamplesPerPixel",
    "bits_allocated": "BitsAllocated",
    "bits_stored": "BitsStored",
    "pixel_representation": "PixelRepresentation",
    "number_of_frames": "NumberOfFrames",
}
"""The names by which pydicom's decoders take these attributes."""
PIXEL_KEYWORDS = {0x0010: "PixelData", 0x0008: "FloatPixelData", 0x0009: "DoubleFloatPixelData"}
VARIANTS = {
    "ImageType": "type",
    "InversionTime": "TI",
    "DiffusionBValue": "b",
    "RepetitionTime": "TR",
    "FlipAngle": "flip",
    "TemporalPositionIdentifier": "time point",
    "TemporalPositionIndex": "time point",
    "StackID": "stack",
    "AcquisitionNumber": "acquisition",
    "TriggerTime": "trigger",
}
"""What may tell apart volumes that lie at the same place in one series, and its name in a listing."""
MACROS = """PlanePositionSequence PlaneOrientationSequence PixelMeasuresSequence MREchoSequence
    PixelValueTransformationSequence MRImageFrameTypeSequence FrameContentSequence MRDiffusionSequence
    MRTimingAndRelatedParametersSequence SegmentIdentificationSequence""".split()  # noqa: SIM905
OTHERS = """SOPClassUID SOPInstanceUID SeriesInstanceUID SeriesNumber SeriesDescription ProtocolName
    InstanceNumber ImagePositionPatient ImageOrientationPatient PixelSpacing SliceThickness
    SpacingBetweenSlices EchoTime EchoNumbers ComplexImageComponent RescaleSlope RescaleIntercept
    ModalityLUTSequence PhotometricInterpretation SharedFunctionalGroupsSequence
    PerFrameFunctionalGroupsSequence SegmentSequence SegmentationType MaximumFractionalValue
    LossyImageCompression""".split()  # noqa: SIM905
GE_COMPONENT = 0x0043102F
TAGS = [
    Tag(name) for name in (*KEYWORDS, *PIXEL_OPTIONS.values(), *VARIANTS, *OTHERS, 0x00430010, GE_COMPONENT)
]
COMPONENTS = {"phase": {"P", "PHASE"}, "real": {"R", "REAL"}, "imaginary": {"I", "IMAGINARY"}}
UNDEFINED_LENGTH = 0xFFFFFFFF


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class Instance:
    """One file or dataset."""

    source: Path | Dataset = field(repr=False)
    name: str = field(repr=False)
    """The path within the listed folder."""
    subject: Subject
    series: str
    number: int | None
    description: str = field(repr=False)
    sop_class: str
    sop_instance: str
    instance_number: int | None
    syntax: str
    options: dict[str, Any]
    """How the pixels are stored, for pydicom's decoders."""
    span: tuple[int, int] | None
    """The offset and length of the pixels in the file, unless the file is deflated."""
    lossy: bool
    segments: dict[int, str] | None
    """The names of the segments, if this is a segmentation."""
    threshold: float
    """In a segmentation, the value from which a pixel is inside. 0 where the values are labels."""
    problem: str | None

    @property
    def shown(self) -> str:
        return repr(self.subject.redact(self.name))


class Frame(NamedTuple):
    """One slice. Lengths are in mm, in DICOM's patient coordinates."""

    instance: Instance
    offset: int = 0
    position: tuple[float, ...] | None = None
    orientation: tuple[float, ...] | None = None
    pixel_spacing: tuple[float, ...] | None = None
    thickness: float | None = None
    between: float | None = None
    echo_time: float | None = None
    echo_number: int | None = None
    component: str = "magnitude"
    localizer: bool = False
    slope: float = 1.0
    intercept: float = 0.0
    segment: int | None = None
    variants: tuple[str, ...] = ("",) * len(VARIANTS)


class HeaderReader:
    """Reads the headers of one listing, and shares what its files have in common."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._subjects: dict[tuple, Subject] = {}

    def from_file(self, path: Path, name: str) -> list[Frame]:
        """No frames if the file is not a DICOM image. A damaged one gives a frame with a problem."""
        claimed = path.suffix.lower() in (".dcm", ".ima") and not path.name.startswith(".")
        dataset, problem = Dataset(), "is damaged"
        try:
            with _open_watched(path, self._control) as file:
                head = file.peek(132)[:132]
                marked = head[128:] == b"DICM"
                claimed = marked or (claimed and len(head) < 132)
                # Old exports start with the first element, of group 2 or 8, in place of the preamble.
                if marked or head[:2] in (b"\x02\0", b"\x08\0"):
                    dataset = dcmread(file, stop_before_pixels=True, force=True, specific_tags=TAGS)
                    return self._frames(dataset, path, name, file, claimed)
        except Error:
            raise
        except PermissionError:
            claimed, problem = claimed or not path.suffix, "cannot be read: permission denied"
        except Exception:  # pydicom raises nearly every type of exception on a damaged file.
            self._control.check()
        return [Frame(self._instance(Elements([dataset]), path, name, problem=problem))] if claimed else []

    def from_dataset(self, dataset: Dataset, name: str) -> list[Frame]:
        return self._frames(dataset, dataset, name, None, True)

    def _frames(
        self, dataset: Dataset, source: Path | Dataset, name: str, file: IO[bytes] | None, claimed: bool
    ) -> list[Frame]:
        top, meta = Elements([dataset]), Elements([getattr(dataset, "file_meta", None) or Dataset()])
        kind = uid.UID(top.text("SOPClassUID") or meta.text("MediaStorageSOPClassUID"))
        if "Rows" not in top or "Spectroscopy" in kind.name:
            cut_short = claimed and (
                "Image Storage" in kind.name or not (kind.is_valid and kind.keyword) and not top.by_tag
            )
            return [Frame(self._instance(top, source, name, problem="is truncated"))] if cut_short else []
        implicit, little = dataset.original_encoding
        native = uid.ExplicitVRBigEndian if little is False else uid.ExplicitVRLittleEndian
        syntax = meta.text("TransferSyntaxUID") or native
        options: dict[str, Any] = {key: top.integer(keyword) for key, keyword in PIXEL_OPTIONS.items()}
        options["number_of_frames"] = options["number_of_frames"] or 1
        options["samples_per_pixel"] = options["samples_per_pixel"] or 1
        options["bits_stored"] = options["bits_stored"] or options["bits_allocated"]
        options["photometric_interpretation"] = top.text("PhotometricInterpretation") or "MONOCHROME2"
        span = problem = None
        try:
            _check_supported(top, options)
            if file is not None and syntax != uid.DeflatedExplicitVRLittleEndian:
                span = _locate_pixels(file, "<" if little else ">", bool(implicit), options)
        except InputError as error:
            problem = str(error)
        instance = self._instance(top, source, name, syntax, options, span, problem, dataset)
        groups = dataset.get("PerFrameFunctionalGroupsSequence")
        if not groups:
            return [_frame(instance, 0, Elements([dataset, *_shared(dataset)]) if _shared(dataset) else top)]
        if len(groups) != options["number_of_frames"]:
            return [Frame(self._instance(top, source, name, problem="describes only some of its frames"))]
        shared = _shared(dataset)
        frames = []
        for offset, group in enumerate(groups):
            self._control.check()
            frames.append(_frame(instance, offset, Elements([dataset, *shared, *_macros(group)])))
        return frames

    def _instance(
        self,
        top: Elements,
        source: Path | Dataset,
        name: str,
        syntax: str = "",
        options: dict[str, Any] | None = None,
        span: tuple[int, int] | None = None,
        problem: str | None = None,
        dataset: Dataset | None = None,
    ) -> Instance:
        key = tuple(map(top.raw, KEYWORDS))
        if key not in self._subjects:
            self._subjects[key] = Subject({keyword: top.text(keyword) for keyword in KEYWORDS})
        segments = None
        if dataset is not None and "SegmentSequence" in top:
            segments = {int(s.SegmentNumber): str(s.get("SegmentLabel", "")) for s in dataset.SegmentSequence}
        thresholds = {"BINARY": 1, "FRACTIONAL": (top.number("MaximumFractionalValue") or 255) / 2}
        return Instance(
            source=source,
            name=name,
            subject=self._subjects[key],
            series=top.text("SeriesInstanceUID"),
            number=top.integer("SeriesNumber"),
            description=top.text("SeriesDescription") or top.text("ProtocolName"),
            sop_class=top.text("SOPClassUID"),
            sop_instance=top.text("SOPInstanceUID"),
            instance_number=top.integer("InstanceNumber"),
            syntax=syntax,
            options=options or {},
            span=span,
            lossy=top.text("LossyImageCompression") == "01",
            segments=segments,
            threshold=thresholds.get(top.text("SegmentationType"), 0),
            problem=problem,
        )


def _open_watched(path: Path, control: Control) -> io.BufferedReader:
    control.check()
    return io.BufferedReader(_Watched(path, control), 1 << 15)


class _Watched(io.FileIO):
    """Looks at the clock on each block, as the header of one enhanced file can take seconds to parse."""

    def __init__(self, path: Path, control: Control) -> None:
        super().__init__(str(path))
        self._control = control

    def readinto(self, buffer: Any) -> int | None:  # type: ignore[override]
        self._control.check()
        return super().readinto(buffer)


def _shared(dataset: Dataset) -> list[Dataset]:
    return [
        macro for group in dataset.get("SharedFunctionalGroupsSequence") or () for macro in _macros(group)
    ]


def _macros(group: Dataset) -> Iterator[Dataset]:
    for keyword in MACROS:
        if keyword_dict[keyword] in group and (items := group[keyword_dict[keyword]].value):
            yield items[0]


def _frame(instance: Instance, offset: int, tags: Elements) -> Frame:
    kind = tags.text("FrameType") or tags.text("ImageType")
    words = {*kind.split("\\")[2:], tags.text("ComplexImageComponent")}
    component = next((name for name, marks in COMPONENTS.items() if words & marks), _ge_component(tags))
    spacing, slope = tags.numbers("PixelSpacing", 2), tags.number("RescaleSlope")
    return Frame(
        instance,
        offset,
        position=tags.numbers("ImagePositionPatient", 3),
        orientation=tags.numbers("ImageOrientationPatient", 6),
        pixel_spacing=spacing if spacing and min(spacing) > 0 else None,
        thickness=abs(tags.number("SliceThickness") or 0) or None,
        between=abs(tags.number("SpacingBetweenSlices") or 0) or None,
        echo_time=tags.number("EffectiveEchoTime") or tags.number("EchoTime"),
        echo_number=tags.integer("EchoNumbers"),
        component=component if instance.segments is None else "segmentation",
        localizer="LOCALIZER" in words,
        slope=slope or 1.0,
        intercept=tags.number("RescaleIntercept") or 0.0,
        segment=tags.integer("ReferencedSegmentNumber"),
        variants=(kind.replace("\\", "/"), *(_shown(tags, keyword) for keyword in list(VARIANTS)[1:])),
    )


def _shown(tags: Elements, keyword: str) -> str:
    number = tags.number(keyword)
    return "" if number is None else f"{number:g}"


def _ge_component(tags: Elements) -> str:
    """GE keeps the complex part out of ImageType, in a private short from 0 to 3."""
    creator, element = tags.by_tag.get(0x00430010), tags.by_tag.get(GE_COMPONENT)
    if creator is None or element is None or "GEMS_PARM_01" not in str(creator.value):
        return "magnitude"
    value = max(element.value, default=0) if isinstance(element.value, bytes) else element.value
    return dict(enumerate(COMPONENTS, 1)).get(value, "magnitude")


def _check_supported(top: Elements, options: dict[str, Any]) -> None:
    if not (options["rows"] and options["columns"] and options["bits_allocated"]):
        raise InputError("is truncated or does not say how its pixels are stored")
    check_size("claims an image that", (options["number_of_frames"], options["rows"], options["columns"]))
    if "MOSAIC" in top.text("ImageType"):
        raise InputError("is a Siemens mosaic, a sheet of tiled slices; convert it to NIfTI with dcm2niix")
    if options["samples_per_pixel"] != 1 or not options["photometric_interpretation"].startswith("MONO"):
        if "SegmentSequence" not in top:
            raise InputError("is a color image")
    if "ModalityLUTSequence" in top:
        raise InputError("maps its values through a lookup table, which is not supported")
    if options["number_of_frames"] > 1 and "PerFrameFunctionalGroupsSequence" not in top:
        raise InputError("has several frames but no position for each")


def _locate_pixels(file: IO[bytes], order: str, implicit: bool, options: dict[str, Any]) -> tuple[int, int]:
    """Find the pixels, whose element comes next in the file, and check that all of them are there."""
    size = os.fstat(file.fileno()).st_size
    try:
        layout = struct.Struct(order + ("HH0sL" if implicit else "HH2s2xL"))
        _, element, vr, length = layout.unpack(file.read(layout.size))
        options.update(pixel_keyword=PIXEL_KEYWORDS[element], pixel_vr=vr.decode() or "OW")
        start = file.tell()
        if length == UNDEFINED_LENGTH:
            # Compressed pixels are a chain of items, which an element E0DD ends.
            while (item := struct.unpack("<HHL", file.read(8)))[1] != 0xE0DD:
                file.seek(item[2], os.SEEK_CUR)
            return start, file.tell() - 8 - start
    except (struct.error, KeyError):
        raise InputError("is truncated") from None
    bits = options["number_of_frames"] * options["rows"] * options["columns"] * options["bits_allocated"]
    if start + length > size or 8 * length < bits:
        raise InputError("is truncated: it holds fewer pixels than its header claims")
    return start, length
