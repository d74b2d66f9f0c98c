"""`fedcc cut`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedcc.errors import FedccError

if TYPE_CHECKING:
    from fedcc.data.pseudonyms import Pseudonyms


def add_parser(commands: Any) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        "cut",
        help="cut clips and DICOM cines into frames for labelling",
        description="Write PNG frames that are named after a pseudonym of the patient. No header is copied.",
    )
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="MP4, AVI or DICOM files, or folders")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the frames")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="keep every N-th frame (default: all)")
    patient = parser.add_mutually_exclusive_group()
    patient.add_argument("--patient", metavar="ID", help="the patient of all inputs (default: DICOM's PatientID)")
    patient.add_argument("--patient-id", metavar="PATTERN", help="finds the patient in each name, as in site.yaml")
    parser.add_argument("--key", type=Path, metavar="FILE", help="an existing pseudonym key (default: this user's)")
    return parser


def run(args: Namespace) -> int:
    from fedcc.data.cut import cut_file, patient_of
    from fedcc.data.problems import Problems
    from fedcc.data.progress import progress
    from fedcc.data.pseudonyms import PATIENT_PATTERN
    from fedcc.data.walk import find_inputs
    from fedcc.report.terminal import printable, problems_text
    from fedcc.settings.site import compile_patient_pattern

    if args.every < 1:
        raise FedccError("--every takes a whole number from 1 up")
    try:
        pattern = None if args.patient_id is None else compile_patient_pattern(args.patient_id)
    except ValueError as error:
        raise FedccError(f"--patient-id {error}") from None
    problems, pseudonyms, total = Problems(), _pseudonyms(args.key), 0
    for file, relative in progress(find_inputs(args.inputs, args.out, problems), "Cutting", "files"):
        try:
            patient = patient_of(file, relative, args.patient, pattern)
            name, count = cut_file(file, patient, args.out, args.every, pseudonyms)
        except FedccError as error:
            problems.error("cut", "", str(error))
            continue
        print(printable(f"{file}: {count:,} frame{'s' * (count != 1)} as {name}_*.png"), flush=True)
        total += count
    if total:
        print(printable(f"\nThe frames, {total:,} in all, are in {args.out}. Burned-in text is still on them."))
        print(f"For site.yaml: patient_id: '{PATIENT_PATTERN}'")
    if problems:
        print(problems_text(problems), file=sys.stderr)
    return 1 if problems.errors else 0


def _pseudonyms(key: Path | None) -> Pseudonyms:
    """A key that is named must exist: a new one would give known patients new names."""
    from fedcc.data.pseudonyms import create_key, default_key_file, load_pseudonyms

    if key is None:
        key = default_key_file()
        if not key.exists():
            create_key(key)
            print(f"Made the pseudonym key {key}. Back it up, and keep it secret.", file=sys.stderr)
    return load_pseudonyms(key)
