"""A small FETAL_PLANES_DB, in which each plane is a texture of its own."""

import numpy as np
from PIL import Image

PLANES = ("Trans-thalamic", "Trans-ventricular", "Trans-cerebellum")
TABLE = "FETAL_PLANES_DB_data.csv"


def picture(plane, seed):
    y, x = np.mgrid[:60, :80]
    waves = np.sin([x, y, np.hypot(x - 40, y - 30) / 2][plane] / 2 + seed)
    return Image.fromarray(
        (110 + 70 * waves + np.random.default_rng(seed).normal(0, 12, x.shape)).clip(0, 255).astype(np.uint8)
    )


def write_planes_db(folder, patients=range(1, 25)):
    """Three frames for each patient. Every third patient is for testing."""
    (folder / "Images").mkdir(parents=True)
    rows = ["Image_name;Patient_num;Plane;Brain_plane;Operator;US_Machine;Train "]
    for patient in patients:
        for plane, name in enumerate(PLANES):
            stem = f"Patient{patient:05}_Plane3_{plane + 1}_of_3"
            picture(plane, 3 * patient + plane).save(folder / "Images" / f"{stem}.png")
            rows.append(f"{stem};{patient};Fetal brain;{name};Other;Aloka;{int(patient % 3 > 0)} ")
    picture(0, 0).save(folder / "Images/Patient00099_Plane2_1_of_1.png")
    rows.append("Patient00099_Plane2_1_of_1;99;Fetal abdomen;Not A Brain;Other;Aloka;1 ")
    (folder / TABLE).write_text("\r\n".join(rows))
    return folder
