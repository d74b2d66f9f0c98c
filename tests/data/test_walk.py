import pytest
from data.sites import picture, write

from fedcc.data.problems import Problems
from fedcc.data.walk import find_inputs


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clip.MPEG", b""),
        ("clip.mkv", b""),
        ("volume.nii.gz", b""),
        ("frame.png.bak", b"\x89PNG\r\n\x1a\n"),
        ("frame", b"\xff\xd8\xff\xe0"),
        ("clip.001", b"\0\0\0\x18ftypisom"),
        ("IM0001", b"\x08\0\x05\0CS\x0a\0"),
        (".frame.png", b""),
    ],
)
def test_a_media_file_that_is_not_read_is_reported(tmp_path, name, content):
    frame, skipped = picture(tmp_path / "in/a.png"), write(tmp_path / "in" / name, content)
    for unrelated in ("report.pdf", "notes", "._a.png", "out/old.mkv"):
        write(tmp_path / "in" / unrelated, "text")
    assert find_inputs([tmp_path / "in"], tmp_path / "in/out", problems := Problems()) == [(frame, "a.png")]
    assert [(problem.severity, problem.kind, problem.file) for problem in problems] == [
        ("error", "format", str(skipped))
    ]
