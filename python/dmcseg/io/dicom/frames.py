"""What we keep of a DICOM file and of each of its frames."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydicom import Dataset

from .elements import Elements
from .subject import Subject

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
COMPONENTS = {"phase": {"P", "PHASE"}, "real": {"R", "REAL"}, "imaginary": {"I", "IMAGINARY"}}
GE_TAGS = (0x00430010, 0x0043102F)
"""The creator of a private block, and the complex part within it."""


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
    """How the pixels are stored, for pydicom's decoders. Empty if the header is damaged."""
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


def describe_frame(instance: Instance, offset: int, tags: Elements) -> Frame:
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
    creator, element = map(tags.by_tag.get, GE_TAGS)
    if creator is None or element is None or "GEMS_PARM_01" not in str(creator.value):
        return "magnitude"
    value = max(element.value, default=0) if isinstance(element.value, bytes) else element.value
    return dict(enumerate(COMPONENTS, 1)).get(value, "magnitude")
