"""Limits the share of frames that are unreadable or missing: in the site, in each split, and in each class."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from fedcc.data.labels.export import Entry
from fedcc.data.problems import Problems

_KIND = "unreadable"


def check_site_losses(usable: Sequence[Entry], lost: Sequence[Entry], max_share: float, problems: Problems) -> None:
    """`lost` has the unreadable frames, and the labels without a frame. One such label alone may be a stray file."""
    if len(lost) > 1 or any(entry.unreadable for entry in lost):
        _check_group("frames", len(usable), lost, max_share, problems)


def check_group_losses(
    usable: Sequence[Entry],
    lost: Sequence[Entry],
    get_classes: Callable[[Entry], Iterable[str]],
    max_share: float,
    problems: Problems,
) -> None:
    """Losses that are few for the site can still bias one split or class. One lost frame in a group is accepted."""
    if len(lost) < 2 or any(problem.kind == _KIND for problem in problems.errors):
        return

    def get_groups(entry: Entry) -> list[str]:
        scopes = ["frames", f"{entry.split} frames"] if entry.split else ["frames"]
        return [*scopes[1:], *(f"{scope} of class {name}" for name in set(get_classes(entry)) for scope in scopes)]

    usable_counts = Counter(group for entry in usable for group in get_groups(entry))
    lost_by_group = defaultdict(list)
    for entry in lost:
        for group in get_groups(entry):
            lost_by_group[group].append(entry)
    for group, entries in sorted(lost_by_group.items()):
        if len(entries) > 1:
            _check_group(group, usable_counts[group], entries, max_share, problems)


def _check_group(group: str, usable_count: int, lost: Sequence[Entry], max_share: float, problems: Problems) -> None:
    total = usable_count + len(lost)
    if len(lost) > max_share * total:
        example = lost[0].path if lost[0].unreadable else f"one that {lost[0].label} labels"
        state = "cannot be read" if all(entry.unreadable for entry in lost) else "are missing or cannot be read"
        problems.error(
            _KIND,
            "",
            f"{len(lost):,} of {total:,} {group} {state}, such as {example}. That is more than the {max_share:.1%} of "
            "`max_unreadable_share`; copy them again, or remove them with their labels",
        )
