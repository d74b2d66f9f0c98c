"""COCO exports: one JSON file, or one for each split, as CVAT, Label Studio and Roboflow lay them out."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from fedcc.data.labels.coco_file import CocoAnnotation, CocoFile, CocoImage, read_coco_file
from fedcc.data.labels.export import (
    OVERHANG,
    Box,
    Entry,
    Export,
    clean_name,
    clip_box,
    overhang_warning,
    split_of_folders,
)
from fedcc.data.labels.yolo_pairs import pair_key
from fedcc.data.problems import Problems
from fedcc.data.records import Split
from fedcc.data.walk import walk


def read_coco(root: Path, only: Path | None, problems: Problems) -> Export | None:
    """Read `only` that file, or every COCO file below `root`. None if there is none."""
    listing = walk(str(root), problems)
    files = [only] if only else [Path(path) for path in listing.others if path.lower().endswith(".json")]
    by_name = defaultdict(list)
    for picture in listing.pictures:
        by_name[pair_key(os.path.basename(picture))].append(picture)
    export, found = Export("COCO", root, []), False
    for file in files:
        if coco := read_coco_file(file, problems, must_be_coco=only is not None):
            _add_file(export, file, coco, by_name, problems)
            found = True
    labelled = {entry.path for entry in export.entries}
    split_of_folder = {os.path.dirname(entry.path): entry.split for entry in export.entries}
    # Unlisted pictures count as frames only among listed ones, and only if no other file may be their labels.
    for picture in listing.pictures:
        if picture in labelled:
            continue
        if os.path.dirname(picture) in split_of_folder:
            export.entries.append(Entry(picture, split_of_folder[os.path.dirname(picture)], None))
        elif found:
            problems.warn("stray", picture, "is left out, since no COCO file lists it or anything in its folder")
    return export if found else None


def _add_file(export: Export, file: Path, coco: CocoFile, by_name: dict[str, list[str]], problems: Problems) -> None:
    split = split_of_folders([*file.relative_to(export.root).parts[:-1], *re.split(r"[\W_]+", file.stem)])
    names = {category.id: clean_name(category.name) for category in coco.categories}
    export.class_names.extend(name for name in dict.fromkeys(names.values()) if name not in export.class_names)
    for part, ids in (("images", [i.id for i in coco.images]), ("categories", [c.id for c in coco.categories])):
        for repeated in (key for key, count in Counter(ids).items() if count > 1):
            problems.error("label", file, f"several {part} have the id {repeated}; export the file again")
    boxes = _boxes(file, coco, names, problems)
    taken: set[str] = set()
    for image in coco.images:
        candidates = _candidates(image.file_name, by_name, file, split, export.root)
        if not candidates:
            export.orphans.append(Entry(str(export.root / image.file_name), split, str(file), tuple(boxes[image.id])))
            problems.warn("orphan", file, f"lists `{image.file_name}`, which is not there and is left out")
        elif len(candidates) > 1:
            problems.error("pairing", file, f"`{image.file_name}` could be {' or '.join(candidates[:2])}; keep one")
        elif candidates[0] in taken:
            problems.error("pairing", file, f"lists {candidates[0]} twice, or two frames of that name; keep one")
        else:
            taken.add(candidates[0])
            size = (image.width, image.height)
            export.entries.append(Entry(candidates[0], split, str(file), tuple(boxes[image.id]), size))
    if coco.images and not taken:
        problems.error("no_labels", file, f"none of the frames that it lists is below {export.root}; put them there")


def _boxes(
    file: Path, coco: CocoFile, names: dict[int | str, str], problems: Problems
) -> dict[int | str, dict[Box, None]]:
    images = {image.id: image for image in coco.images}
    boxes: dict[int | str, dict[Box, None]] = defaultdict(dict)
    for number, annotation in enumerate(coco.annotations):
        image = images.get(annotation.image_id)
        place = f"annotations[{number}]" + (f" on {image.file_name}" if image else "")
        try:
            if image is None:
                raise ValueError(f"no image has the id {annotation.image_id}; export the file again")
            box, overhang = _box(annotation, image, names)
        except ValueError as error:
            problems.error("label", file, f"{place}: {error}")
            continue
        if overhang > OVERHANG:
            problems.warn("clipped", file, f"{place}: {overhang_warning(overhang)}")
        boxes[image.id][box] = None
    return boxes


def _box(annotation: CocoAnnotation, image: CocoImage, names: dict[int | str, str]) -> tuple[Box, float]:
    if annotation.category_id not in names:
        raise ValueError(f"no category has the id {annotation.category_id}; export the file again")
    x0, y0, x1, y1 = annotation.corners_px()
    if max(x0, y0, x1 - x0, y1 - y0) <= 1:
        raise ValueError("the box is no larger than a pixel; COCO boxes are in pixels, not fractions of the frame")
    xyxy, overhang = clip_box(x0 / image.width, y0 / image.height, x1 / image.width, y1 / image.height)
    return Box(names[annotation.category_id], xyxy), overhang


def _candidates(
    file_name: str, by_name: dict[str, list[str]], file: Path, split: Split | None, root: Path
) -> list[str]:
    """The pictures of that name that fit best: by their folders, by lying where the file says, then by split."""
    parts = pair_key(file_name.strip()).replace("\\", "/").split("/")
    pictures = by_name.get(parts[-1], [])
    if len(pictures) < 2:
        return pictures

    def fit(picture: str) -> tuple[int, bool, bool]:
        own = pair_key(picture).split(os.sep)
        shared = max(depth for depth in range(1, len(parts) + 1) if own[-depth:] == parts[-depth:])
        beside = pair_key(picture) == os.path.normpath(os.path.join(pair_key(str(file.parent)), *parts))
        return shared, beside, split_of_folders(own[len(root.parts) : -1]) == split

    fits = {picture: fit(picture) for picture in pictures}
    best = max(fits.values())
    return [picture for picture in pictures if fits[picture] == best]
