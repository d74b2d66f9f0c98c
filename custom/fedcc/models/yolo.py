"""YOLO26 as a baseline. The network and its loss are Ultralytics', which is AGPL and an optional extra."""

import os
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from PIL import Image
from platformdirs import user_cache_path
from torchvision.ops import box_convert

from fedcc.errors import ErrorKind, FedccError
from fedcc.models.backbone import load_strictly, pad_to_multiple
from fedcc.models.detector import as_fractions
from fedcc.models.network import Network
from fedcc.models.tensors import Tensors
from fedcc.settings.job import ModelSettings

LOSS_GAINS = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
CLASS_BRANCHES = "model.23.cv3."
"""Their widths depend on the number of classes, so they start afresh."""


def import_ultralytics() -> ModuleType:
    """Told to stay off the network: it would look hosts up, report usage and install packages."""
    folder = user_cache_path("fedcc", ensure_exists=True)
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder)}
    os.environ["YOLO_VERBOSE"] = "false"
    os.environ.setdefault("OMP_NUM_THREADS", str(torch.get_num_threads()))  # it would leave child processes one
    originals = Image.open, torch.save
    try:
        import ultralytics.nn.tasks
    except ImportError:
        message = "YOLO26 needs Ultralytics (AGPL) on the server and at each site: pip install '.[yolo]'"
        raise FedccError(message, ErrorKind.BACKBONE) from None
    # It replaces both, and its `open` turns a damaged frame's error into one about a missing plug-in.
    Image.open, torch.save = originals
    return ultralytics


class YoloDetector(Network):
    """With the one-to-many head and FedCC's NMS. The one-to-one head, which only spares the NMS, is left out."""

    def __init__(self, settings: ModelSettings, weights: Tensors | None, seed: int = 0) -> None:
        super().__init__()
        self._stride_px = settings.record.patch_px
        ultralytics = import_ultralytics()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.yolo = ultralytics.nn.tasks.DetectionModel(
                settings.record.architecture, nc=len(settings.classes), verbose=False
            )
        self.yolo.args = LOSS_GAINS
        detect = self.yolo.model[-1]
        del detect.one2one_cv2, detect.one2one_cv3
        self._strides_px: list[int] = detect.stride.int().tolist()
        if weights is not None and settings.pretrained:
            state = self.yolo.state_dict().items()
            fresh = {
                name: one.numpy() for name, one in state if name.startswith(CLASS_BRANCHES) and one.is_floating_point()
            }
            load_strictly(self.yolo, {**weights, **fresh}, settings.backbone)

    def forward(self, frames: torch.Tensor) -> dict[str, Any]:
        """Ultralytics' raw output, in training and out of it."""
        self.yolo.model[-1].training = True  # this module alone: its BatchNorm layers keep their mode
        return self.yolo((pad_to_multiple(frames, self._stride_px) / 255).expand(-1, 3, -1, -1))

    def loss(self, output: dict[str, Any], boxes_xyxy_px: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        """The batch's mean loss, times its frames. The labels are padded as in a `Batch`."""
        rows, columns = output["feats"][0].shape[-2:]
        size_px, present = self._strides_px[0] * boxes_xyxy_px.new_tensor([columns, rows] * 2), classes >= 0
        labels = {
            "batch_idx": present.nonzero()[:, 0],
            "cls": classes[present],
            "bboxes": box_convert(boxes_xyxy_px[present], "xyxy", "cxcywh") / size_px,
        }
        output = {**output, "boxes": output["boxes"].float(), "scores": output["scores"].float()}
        return import_ultralytics().utils.loss.v8DetectionLoss(self.yolo)(output, labels)[0].sum()

    def boxes_and_scores(
        self, frames: torch.Tensor, features: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """As `Detector.boxes_and_scores`. YOLO26 gives each side's distance directly, in cells."""
        output, grids = self(frames), []
        for cells, stride in zip(output["feats"], self._strides_px, strict=True):
            rows, columns = (torch.arange(count, device=cells.device) + 0.5 for count in cells.shape[-2:])
            x, y = torch.meshgrid(columns, rows, indexing="xy")
            grids.append(torch.stack([x, y, torch.full_like(x, stride)], -1).flatten(0, 1))
        centres_xy, strides_px = torch.cat(grids).split(2, -1)
        before, after = output["boxes"].mT.float().chunk(2, -1)
        boxes_xyxy_px = torch.cat([centres_xy - before, centres_xy + after], -1) * strides_px
        return as_fractions(boxes_xyxy_px, frames), output["scores"].mT.float().sigmoid()
