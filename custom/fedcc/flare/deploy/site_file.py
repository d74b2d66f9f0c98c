"""Moving a `site.yaml` into a kit, so that its relative paths still lead somewhere."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from fedcc.errors import FedccError
from fedcc.models.weights import held_backbones, stored_file
from fedcc.settings.site import SITE_FILE, SiteSettings, load_site_settings
from fedcc.settings.yaml_file import read_yaml


@dataclass(frozen=True)
class KitSiteFile:
    source: Path
    changes: dict[str, Any]
    companions: list[Path]
    """The files that it names by a relative path. They go into the kit beside it."""
    notes: list[str]

    @classmethod
    def read(cls, folder: Path, allow_phantom: bool) -> Self:
        source = folder / SITE_FILE
        settings, values = load_site_settings(source), read_yaml(source)
        typed = SiteSettings.parse(values, source)
        changes: dict[str, Any] = {}
        companions, notes = [], []
        for key, path in settings:
            as_typed = getattr(typed, key)
            if not isinstance(path, Path) or (as_typed and as_typed.expanduser().is_absolute()):
                continue
            if not path.exists():
                raise FedccError(
                    f"{source}: {key}: {path} does not exist. A relative path must exist where the kits are made; "
                    "else give the absolute path that it has at the site"
                )
            if key in ("data", "planes"):
                changes[key] = str(path.resolve())
                notes.append(f"`{key}` became {changes[key]}; on another machine, correct it in local/{SITE_FILE}")
            elif key == "backbone_weights" and path.is_dir():
                companions += [stored_file(backbone, path) for backbone in held_backbones(path)]
                changes[key] = "."
            else:
                companions.append(path)
                if as_typed and as_typed != Path(path.name):
                    changes[key] = path.name
        if settings.phantom and not settings.share.phantom:
            if allow_phantom:
                changes["share"] = {**values.get("share", {}), "phantom": True}
            else:
                notes.append(f"it refuses to train on the phantom; give it `data` in local/{SITE_FILE}")
        return cls(source, changes, companions, notes)

    def write(self, local: Path) -> None:
        for file in self.companions:
            shutil.copyfile(file, local / file.name)
        if self.changes:
            (local / SITE_FILE).write_text(yaml.safe_dump(read_yaml(self.source) | self.changes, sort_keys=False))
        else:
            shutil.copyfile(self.source, local / SITE_FILE)  # with its comments
