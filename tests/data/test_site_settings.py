import pytest
from data.sites import write

from fedcc.errors import FedccError
from fedcc.settings.site import load_site_settings

CLEAN = "data: export/data.yaml\npatient_id: '^P\\d+'\noverlay:\n  - [0, 0, 1, 0.08]\n"


@pytest.mark.parametrize(
    "content", [CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n"), CLEAN.encode("utf-16"), CLEAN.replace("/", "\\")]
)
def test_as_windows_saves_it(tmp_path, content):
    settings = load_site_settings(write(tmp_path / "site.yaml", content))
    assert settings.data == tmp_path / "export" / "data.yaml"
    assert (settings.patient_id, settings.overlay) == (r"^P\d+", ((0, 0, 1, 0.08),))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("0.08", "0,08"), "decimal points"),
        (CLEAN.replace("1, 0.08", "959, 60"), "not pixels"),
        (CLEAN.replace("'", '"'), r"site.yaml:2: .*'single quotes'"),
        (CLEAN.replace("  -", "\t-"), "site.yaml:4: .*not tabs"),
        (CLEAN + "overlay: []\n", "site.yaml:5: `overlay` is already set on line 3"),
        (CLEAN.replace("^P", "(P"), "no regular expression"),
        (CLEAN.replace("^P", "(a)(b)"), "several groups"),
        (CLEAN + "patient_csv: p.csv\n", "not both"),
        ((CLEAN + "# città\n").encode("cp1252"), "UTF-8"),
        (CLEAN.replace("data: ", "data:\u00a0"), "no-break spaces"),
        ("data: export\n", "state `overlay`"),
        ("", "empty"),
    ],
)
def test_a_mistake_names_its_cause(tmp_path, content, cause):
    with pytest.raises(FedccError, match=cause):
        load_site_settings(write(tmp_path / "site.yaml", content))
