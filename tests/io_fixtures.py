"""Small images with unequal sizes and steps on all axes and no symmetry, so that a swap or a flip shows."""

import copy

import nibabel as nib
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from scipy.spatial.transform import Rotation

SHAPE = (5, 11, 13)
STEPS = (2.5, 0.75, 0.5)
TURN = Rotation.from_euler("xyz", [20, -35, 10], degrees=True).as_matrix()
ORIGIN = np.array([-20.0, 31.5, 7.25])
IDENTIFIERS = ("Testname", "Testgiven", "ID480213", "19570311")


def image(shape=SHAPE, seed=0):
    values = np.random.default_rng(seed).integers(100, 900, shape).astype(np.uint16)
    values[..., :2, :3] = 3000
    return values


def affine(steps=STEPS):
    """(slice, row, column) to RAS. The columns of TURN are the row, column and normal directions in LPS."""
    lps = np.eye(4)
    lps[:3] = np.c_[TURN[:, ::-1] * steps, ORIGIN]
    return np.diag([-1, -1, 1, 1]) @ lps


def moved(offset=(0, 0, 0), scale=(1, 1, 1)):
    """The affine of a grid whose voxel i lies at index offset + scale * i of the usual one."""
    change = np.diag([*scale, 1.0])
    change[:3, 3] = offset
    return affine() @ change


def save_nifti(path, values, matrix=None, edit=None, kind=nib.Nifti1Image):
    saved = kind(values.T, (affine() if matrix is None else matrix)[:, [2, 1, 0, 3]], dtype=values.dtype)
    if edit:
        edit(saved)
    saved.to_filename(path)
    return path


def decimals(values):
    return [f"{value:.8f}" for value in values]


def classic(values=None, series=1, steps=STEPS, **tags):
    """One dataset for each slice. A tag given as None is left out."""
    values = image() if values is None else values
    datasets = []
    for index, pixels in enumerate(values):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
        usual = {
            "SOPClassUID": uid.MRImageStorage,
            "SOPInstanceUID": uid.generate_uid(),
            "Modality": "MR",
            "ImageType": ["ORIGINAL", "PRIMARY", "M"],
            "PatientName": "^".join(IDENTIFIERS[:2]),
            "PatientID": IDENTIFIERS[2],
            "PatientBirthDate": IDENTIFIERS[3],
            "StudyInstanceUID": "1.2.3.1",
            "FrameOfReferenceUID": "1.2.3.2",
            "SeriesInstanceUID": f"1.2.3.3.{series}",
            "SeriesNumber": series,
            "SeriesDescription": f"scan {series}",
            "InstanceNumber": index + 1,
            "EchoTime": 10,
            "ImageOrientationPatient": decimals([*TURN[:, 0], *TURN[:, 1]]),
            "ImagePositionPatient": decimals(ORIGIN + index * steps[0] * TURN[:, 2]),
            "PixelSpacing": decimals(steps[1:]),
            "SliceThickness": 2,
        }
        dataset.update({key: value for key, value in (usual | tags).items() if value is not None})
        datasets.append(dataset)
    return datasets


def enhanced(datasets, shared=True):
    """The same slices as one multi-frame dataset."""

    def group(source, **macros):
        item = Dataset()
        for name, keywords in macros.items():
            macro = Dataset()
            macro.update({new: source[old].value for new, old in keywords.items() if old in source})
            setattr(item, name, [macro])
        return item

    def same(*keywords):
        return dict(zip(keywords, keywords, strict=True))

    common = {
        "PlaneOrientationSequence": same("ImageOrientationPatient"),
        "PixelMeasuresSequence": same("PixelSpacing", "SliceThickness"),
    }
    own = {
        "PlanePositionSequence": same("ImagePositionPatient"),
        "PixelValueTransformationSequence": same("RescaleSlope", "RescaleIntercept"),
        "MREchoSequence": {"EffectiveEchoTime": "EchoTime"},
        "MRImageFrameTypeSequence": {"FrameType": "ImageType"},
    }
    whole = copy.deepcopy(datasets[0])
    for keyword in {old for macro in (common | own).values() for old in macro.values()}:
        whole.pop(keyword, None)
    whole.SOPClassUID = uid.EnhancedMRImageStorage
    whole.NumberOfFrames = len(datasets)
    whole.PixelData = b"".join(each.PixelData for each in datasets)
    whole.PerFrameFunctionalGroupsSequence = [group(d, **own, **({} if shared else common)) for d in datasets]
    if shared:
        whole.SharedFunctionalGroupsSequence = [group(datasets[0], **common)]
    return [whole]


def save_dicom(folder, datasets, prefix="IM"):
    folder.mkdir(parents=True, exist_ok=True)
    for index, dataset in enumerate(datasets):
        dataset.save_as(folder / f"{prefix}{index}", enforce_file_format=True)
    return folder


def tissues(shape=(4, 30, 34), levels=(200, 600, 1100), seed=0):
    """An image of three plain tissues of unequal size, and its truth from 1, largest first."""
    truth = np.ones(shape, np.uint8)
    truth[..., :12, :20], truth[..., 20:, 22:] = 2, 3
    noise = np.random.default_rng(seed).normal(0, 12, shape)
    return (np.array(levels)[truth - 1] + noise).astype(np.uint16), truth
