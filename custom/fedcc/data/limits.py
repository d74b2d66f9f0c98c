"""The largest inputs that are read. Anything larger is refused before it is decoded or parsed."""

from fedcc.errors import ErrorKind, FedccError

MAX_FRAME_PIXELS = 25_000_000
MAX_FILES = 2_000_000
"""In a site's data folders, frames and label files together."""
MAX_LABEL_BYTES = 1_000_000
"""One YOLO label file, or a list of class names."""
MAX_TABLE_BYTES = 200_000_000
"""A COCO file, a patient CSV, a list of frames or a split manifest."""


class FrameTooLarge(FedccError):
    def __init__(self, size: str) -> None:
        limit = MAX_FRAME_PIXELS // 10**6
        super().__init__(f"{size} is past the limit of {limit} million pixels; export smaller frames", ErrorKind.DATA)


def refuse_large_frame(width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise FrameTooLarge(f"a frame of {width} x {height}")
