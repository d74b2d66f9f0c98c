"""YOLO exports that are known by their folders: CVAT (`obj.names`), Label Studio and labelImg (`classes.txt`)."""

import os
import re
from functools import cache
from pathlib import Path

from fedcc.data.labels.export import Export, clean_name, split_of_folders
from fedcc.data.labels.yolo_pairs import Source, add_sources
from fedcc.data.limits import MAX_LABEL_BYTES
from fedcc.data.problems import Problems
from fedcc.data.records import Split
from fedcc.data.text import read_lines
from fedcc.data.walk import walk

_DATA_FOLDER = re.compile(r"images|labels|obj_\w+_data", re.IGNORECASE)
_NOT_LABELS = re.compile(r"(train|val|valid|validation|test|notes|readme.*|licen[cs]e)\.txt", re.IGNORECASE)


def read_names_file(file: Path, problems: Problems) -> Export:
    """Read the export around a file with one class name a line."""
    root = file.parent.parent if file.parent.name.lower() == "labels" else file.parent
    lines = read_lines(file, MAX_LABEL_BYTES, problems)
    names = [clean_name(line) for line in lines or ()]
    while names and not names[-1]:
        names.pop()
    export = Export("YOLO", root, names)
    if "" in names:
        message = "a blank line among the class names makes their numbers unclear; remove it, or give it a name"
        problems.error("layout", file, message, line=names.index("") + 1)
    elif names:
        add_folders(export, problems)
    elif lines is not None:
        problems.error("layout", file, "names no class; write one name a line")
    return export


def add_folders(export: Export, problems: Problems) -> None:
    """Add everything below the export's root, taking splits from the names of folders."""
    root = str(export.root)
    listing = walk(root, problems)

    @cache
    def place(folder: str) -> tuple[str | None, Split | None]:
        """The data folder that holds this one, if any, and the split."""
        parts = folder[len(root) :].split(os.sep)
        depth = next((n for n, part in enumerate(parts) if _DATA_FOLDER.fullmatch(part)), None)
        return None if depth is None else root + os.sep.join(parts[: depth + 1]), split_of_folders(parts)

    # Beside an `images` folder, other pictures are previews or raw material, and not frames without labels.
    has_data_folder = any(place(os.path.dirname(picture))[0] for picture in listing.pictures)
    sources: dict[tuple[str | None, Split | None], Source] = {}
    for paths in (listing.pictures, listing.texts):
        for path in paths:
            parent, _, name = path.rpartition(os.sep)
            folder, split = place(parent)
            if folder is None and (has_data_folder or _NOT_LABELS.fullmatch(name)):
                if paths is listing.pictures:
                    problems.warn("stray", path, "is left out, since it lies outside the export's folder of frames")
                continue
            if (folder, split) not in sources:
                sources[folder, split] = Source(parent if split else folder or root, split, [], [])
            source = sources[folder, split]
            (source.pictures if paths is listing.pictures else source.texts).append(path)
    add_sources(export, list(sources.values()), problems)
