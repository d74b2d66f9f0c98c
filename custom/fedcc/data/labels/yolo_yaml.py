"""YOLO exports with a `data.yaml`, as Ultralytics, Roboflow and CVAT write it."""

import os
import re
from pathlib import Path
from typing import Any

from fedcc.data.formats import without_suffix
from fedcc.data.labels.export import SPLIT_WORDS, Export, clean_name
from fedcc.data.labels.yolo_folders import add_folders
from fedcc.data.labels.yolo_pairs import Source, add_sources, labels_twin, pair_key
from fedcc.data.limits import MAX_TABLE_BYTES
from fedcc.data.problems import Problems
from fedcc.data.records import Split
from fedcc.data.text import read_lines
from fedcc.data.walk import walk
from fedcc.errors import ErrorKind, FedccError
from fedcc.settings.yaml_file import read_yaml

_NOTHING = ("", "~", "null", "Null", "NULL", "None")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


def read_data_yaml(file: Path, problems: Problems) -> Export:
    values = read_yaml(file, all_text=True)
    if not isinstance(values, dict):
        raise _refusal(file, "should hold lines such as `train: images/train` and `names: [CC]`")
    values = {clean_name(key).lower(): value for key, value in values.items() if value not in _NOTHING}
    if "kpt_shape" in values:
        raise _refusal(file, "describes keypoints, whose rows look like polygons; export boxes instead")
    export = Export("YOLO", _root(file, values.get("path", "."), problems), _class_names(file, values))
    places = [(SPLIT_WORDS[key], value) for key, value in values.items() if key in SPLIT_WORDS]
    if not places:
        add_folders(export, problems)
        return export
    sources = []
    for split, value in places:
        texts = value if isinstance(value, list) else [value]
        if not all(isinstance(text, str) and text.strip() for text in texts):
            raise _refusal(file, f"`{split}` should be a folder, a list of folders, or a .txt list of frames")
        for text in texts:
            found = _locate(text, str(export.root), file)
            if found is None:
                reason = f"names `{text}` for {split}, which is not there"
                # Roboflow names all three splits whether or not it writes them. Training refuses an empty one.
                (problems.warn if len(texts) == 1 else problems.error)("layout", file, reason)
                export.absent[split] = f"{file} {reason}"
            elif os.path.isdir(found):
                sources.append(_folder_source(found, split, problems))
            else:
                sources.append(_listed_source(found, split, str(export.root), problems))
    add_sources(export, sources, problems)
    return export


def _refusal(file: Path, message: str) -> FedccError:
    return FedccError(f"{file}: {message}", ErrorKind.DATA)


def _class_names(file: Path, values: dict[str, Any]) -> list[str]:
    names = values.get("names")
    if isinstance(names, dict):
        numbers = [str(number) for number in range(len(names))]
        if set(names) != set(numbers):
            raise _refusal(file, f"`names` should be numbered from 0 to {len(names) - 1}, without gaps")
        names = [names[number] for number in numbers]
    if not (isinstance(names, list) and names and all(isinstance(name, str) and name.strip() for name in names)):
        raise _refusal(file, "`names` should list the classes in the order of their numbers, as in `names: [CC]`")
    if values.get("nc", str(len(names))) != str(len(names)):
        raise _refusal(file, f"`nc` is {values['nc']}, but `names` lists {len(names)}; correct one of them")
    return [clean_name(name) for name in names]


def _root(file: Path, path: Any, problems: Problems) -> Path:
    root = Path(os.path.normpath(file.parent / os.path.expanduser(str(path).replace("\\", "/"))))
    if root.is_dir():
        return root
    problems.warn("layout", file, f"`path: {path}` is not on this machine, so this file's own folder is used")
    return file.parent


def _locate(text: str, root: str, named_in: str | Path) -> str | None:
    """Find a path as exports write it: after Roboflow's `../`, CVAT's `data/`, or another machine's folders."""
    text = text.strip().replace("\\", "/")
    exact = os.path.normpath(os.path.join(root, text))
    if text.startswith("../"):
        inside = os.path.normpath(os.path.join(root, text[3:]))
        if os.path.exists(inside):
            if os.path.exists(exact) and not os.path.samefile(exact, inside):
                raise _refusal(Path(named_in), f"`{text}` could mean {exact} or {inside}; write the whole path")
            return inside
    if os.path.exists(exact):
        return exact
    parts = text.removeprefix("./").split("/")
    drops = range(1, len(parts)) if _ABSOLUTE.match(text) else range(1, 2 if parts[0] == "data" else 1)
    tails = (os.path.normpath(os.path.join(root, *parts[drop:])) for drop in drops if any(parts[drop:]))
    return next((tail for tail in tails if os.path.exists(tail)), None)


def _folder_source(folder: str, split: Split, problems: Problems) -> Source:
    listing = walk(folder, problems)
    twin = labels_twin(folder)
    in_twin = walk(twin, problems).texts if twin and os.path.isdir(twin) else []
    return Source(folder, split, listing.pictures, listing.texts + in_twin)


def _listed_source(file: str, split: Split, root: str, problems: Problems) -> Source:
    """The frames that a text file lists, one a line."""
    pictures: dict[str, None] = {}
    for line, text in enumerate(read_lines(file, MAX_TABLE_BYTES, problems) or (), start=1):
        if text := text.strip().strip('"'):
            found = _locate(text, os.path.dirname(file), file) or _locate(text, root, file)
            if found is None:
                problems.error("layout", file, f"lists `{text}`, which is not there; remove the line or fix it", line)
            else:
                pictures[found] = None
    # The folders may also hold other splits' labels, which are no orphans.
    stems = {pair_key(without_suffix(os.path.basename(picture))) for picture in pictures}
    texts: dict[str, None] = {}
    for folder in sorted({os.path.dirname(picture) for picture in pictures}):
        source = _folder_source(folder, split, problems)
        unlisted = {pair_key(without_suffix(os.path.basename(picture))) for picture in source.pictures} - stems
        texts |= {text: None for text in source.texts if pair_key(os.path.basename(text)[:-4]) not in unlisted}
    texts.pop(file, None)
    return Source(file, split, sorted(pictures), list(texts))
