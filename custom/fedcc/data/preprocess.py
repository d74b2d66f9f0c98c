"""The one path from a frame to what the model sees: mask the overlay, resize, pad to whole patches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch

from fedcc.data.mask import visible_pixels
from fedcc.settings.site import Rectangle


@dataclass(frozen=True)
class Preprocess:
    image_size: int
    """The longer side after resizing, in pixels."""
    square: bool
    """Stretch both sides to `image_size` instead of keeping the frame's proportions."""
    overlay: Sequence[Rectangle]

    def size(self, height: int, width: int) -> tuple[int, int]:
        """The height and width of a frame after resizing."""
        if self.square:
            return self.image_size, self.image_size
        # In integers, so that it also works on the symbolic sizes of an export. Halves round to even.
        longer = torch.sym_max(height, width)
        scaled = height * self.image_size, width * self.image_size
        rounded = [(2 * side + longer - 1 + side // longer % 2) // (2 * longer) for side in scaled]
        return cast(tuple[int, int], tuple(torch.sym_max(1, side) for side in rounded))

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """Mask and resize a uint8 (height, width) frame. Boxes keep their fractions of the frame."""
        from monai.transforms import MaskIntensity, Resize  # it takes seconds to import, and `size` does not need it

        height, width = frame.shape
        keep = torch.from_numpy(visible_pixels(self.overlay, height, width))[None]
        masked = MaskIntensity(keep)(torch.tensor(frame[None], dtype=torch.float32))
        resized = Resize(self.size(height, width), mode="area")(masked)
        return resized[0].numpy().round().astype(np.uint8)


def fractions_to_pixels(boxes_xyxy: torch.Tensor, height: int, width: int) -> torch.Tensor:
    return boxes_xyxy * boxes_xyxy.new_tensor([width, height, width, height])
