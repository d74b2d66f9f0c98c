"""Recognises an export's layout from the file or folder that `data` names."""

from pathlib import Path

from fedcc.data.labels.export import Export
from fedcc.data.labels.yolo_folders import read_names_file
from fedcc.data.labels.yolo_yaml import read_data_yaml
from fedcc.data.problems import Problems
from fedcc.errors import FedccError

_MARKERS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml", "obj.names", "classes.txt", "labels/classes.txt")
_EXPECTED = "a data.yaml, obj.names, classes.txt or COCO JSON file"


def read_export(data: Path, problems: Problems) -> Export:
    """An export that cannot be read at all comes back empty, with the reason among the problems."""
    export = None
    try:
        export = _read(data.resolve() if ".." in data.parts else data.absolute(), problems)
    except FedccError as error:
        problems.error("layout", "", str(error))
    if export is None and not problems.errors:
        problems.error("layout", data, f"`data` should name {_EXPECTED}, or the folder that holds it")
    return export or Export("unknown", data, [])


def _read(data: Path, problems: Problems) -> Export | None:
    if not data.exists():
        problems.error("layout", data, "is not there; `data` is relative to the folder of site.yaml")
        return None
    if data.is_dir():
        data = next((data / marker for marker in _MARKERS if (data / marker).is_file()), data)
    suffix = data.suffix.lower()
    if data.is_dir() or suffix == ".json":
        from fedcc.data.labels.coco import read_coco

        if data.is_dir():
            return read_coco(data.parent if data.name.lower() == "annotations" else data, None, problems)
        return read_coco(data.parents[data.parent.name.lower() == "annotations"], data, problems)
    if suffix in (".yaml", ".yml"):
        return read_data_yaml(data, problems)
    return read_names_file(data, problems) if suffix in (".names", ".txt") else None
