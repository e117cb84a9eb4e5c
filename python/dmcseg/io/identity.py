"""Whether DICOM volumes belong together. The errors never quote what identifies a patient."""

import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ..errors import InputError
from .volume import Volume

if TYPE_CHECKING:
    from .dicom.subject import Subject


def check_patient(volumes: Mapping[str, Volume]) -> None:
    for names, first, second in _pairs(volumes):
        if not first.same_patient(second):
            raise InputError(f"{names} are from different patients; check the choice of images")


def check_frame(volumes: Mapping[str, Volume], remedy: str) -> None:
    for names, first, second in _pairs(volumes):
        if not first.same_frame(second):
            raise InputError(
                f"{names} have different frames of reference, as two visits do, "
                f"so their positions cannot be compared; {remedy}"
            )


def same_frame(first: Volume, second: Volume) -> bool:
    return not (first.dicom and second.dicom) or first.dicom.subject.same_frame(second.dicom.subject)


def _pairs(volumes: Mapping[str, Volume]) -> Iterator[tuple[str, "Subject", "Subject"]]:
    subjects = {what: volume.dicom.subject for what, volume in volumes.items() if volume.dicom}
    for first, second in itertools.combinations(subjects, 2):
        yield f"{first} and {second}", subjects[first], subjects[second]
