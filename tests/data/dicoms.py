"""DICOM files for the tests."""

from pathlib import Path

import pydicom
from pydicom.uid import UltrasoundImageStorage

# By path, since `pydicom.examples` and `get_testdata_file` may download.
EXAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


def write_dicom(path: Path, pixels, colours="MONOCHROME2", bits=8, compression=None, **header) -> Path:
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = UltrasoundImageStorage
    dataset.set_pixel_data(pixels, colours, bits)
    if compression:
        dataset.compress(compression)
    dataset.update(header)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path
