"""How one file writes its values, where a single value cannot tell."""

from dissat.errors import InputError


class Habits:
    """01/02/2026 may have the day or the month first, and a feedback of 1 may be a thumb or a star.

    Any row of the file may settle such a question, so records are held back while one is open.
    """

    def __init__(self, date_order: str | None = None) -> None:
        # The line that is being read.
        self.line = 0
        # For each open question, the first line and value that raised it.
        self.open: dict[str, tuple[int, str]] = {}
        # For each settled one, the answer and what showed it.
        self._settled: dict[str, tuple[str, str]] = {"dates": (date_order, "--date-order")} if date_order else {}

    def ask(self, question: str, value: str) -> str | None:
        if question in self._settled:
            return self._settled[question][0]
        self.open.setdefault(question, (self.line, value))
        return None

    def settle(self, question: str, answer: str, value: str, cure: str) -> None:
        known, shown_by = self._settled.setdefault(question, (answer, f'"{value}" on line {self.line}'))
        self.open.pop(question, None)
        if known != answer:
            raise InputError(f'"{value}" has {_SHOWS[answer]}, but {shown_by} has {_SHOWS[known]}; {cure}')

    def close(self) -> None:
        """At the file's end, take the usual answer to what is still open. Dates have none."""
        for question in self.open.keys() & _USUAL:
            self._settled[question] = (_USUAL[question], "the file")
            del self.open[question]


_USUAL = {"feedback": "thumbs", "confidence": "fraction", "latency,": "thousands", "latency.": "thousands"}
_SHOWS = {
    "day": "the day first",
    "month": "the month first",
    "thumbs": "a thumb",
    "rating": "a rating",
    "fraction": "a fraction",
    "percent": "a percentage",
}
