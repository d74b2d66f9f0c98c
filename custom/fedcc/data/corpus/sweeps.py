"""MetaImage files, through SimpleITK: ACOUSLIC's sweeps of 840 frames, and IPSFH's single frames."""

from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np

from fedcc.data.frames import reading
from fedcc.data.limits import refuse_large_frame
from fedcc.data.readers.grey import infer_bit_depth, to_grey

SUFFIX = ".mha"
MAX_SWEEP_VALUES = 2_000_000_000


def iter_sweep(path: Path) -> Iterator[np.ndarray]:
    """Raises UnreadableFrame. A sweep is compressed as a whole, so it is read as a whole."""
    import SimpleITK

    with reading(path):
        reader = SimpleITK.ImageFileReader()
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        refuse_large_frame(*reader.GetSize()[:2])
        if prod(reader.GetSize()) * reader.GetNumberOfComponents() > MAX_SWEEP_VALUES:
            raise ValueError(f"it has more than {MAX_SWEEP_VALUES:,} values; cut the sweep in parts")
        image = reader.Execute()
        pixels = SimpleITK.GetArrayViewFromImage(image)
        if image.GetDimension() == 2:
            pixels = pixels[None]
        elif pixels.ndim == 3 and 3 in (pixels.shape[0], pixels.shape[2]):  # IPSFH keeps RGB as an axis
            pixels = np.moveaxis(pixels, pixels.shape.index(3), -1)[None]
        bits = 8 if pixels.dtype == np.uint8 else infer_bit_depth(pixels)
        for frame in pixels:
            yield to_grey(np.array(frame), bits)
