"""Saves into a label set that other people may be saving into too."""

from pathlib import Path

from dissat.errors import InputError
from dissat.labelling.label_set import Entry, LabelSet, read_label_set, write_label_set
from dissat.storage import locked

# By key. None is a removal.
Changes = dict[str, Entry | None]


def merge_into(path: Path, labels: LabelSet, changes: Changes, with_counted: bool) -> None:
    """Make `changes` to the set in `path`, or write `labels` where there is none.

    The file's counted types stay as they are, unless `with_counted`.
    """
    with locked(path):
        try:
            saved = read_label_set(path) if path.is_file() and path.stat().st_size else LabelSet()
        except InputError as error:
            raise InputError(f"{error}; saving would replace that file, so mend it or name another") from None
        if saved.entries:
            entries = {key: entry for key, entry in (saved.entries | changes).items() if entry}
            counted = {"counted": labels.header["counted"]} if with_counted else {}
            labels = LabelSet(entries, saved.header | counted)
        write_label_set(labels, path)
