"""What was read and what was not, so that no input is skipped silently."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ...schemas.text import from_system, printable

_WARNINGS_KEPT = 20


@dataclass
class FormatCounts:
    """The totals of one format."""

    files: int = 0
    files_without_calls: int = 0
    calls: int = 0
    skipped: int = 0  # lines, or items of a document, that were of no use
    turns: int = 0  # of a model


@dataclass
class Report:
    formats: dict[str, FormatCounts] = field(default_factory=dict[str, FormatCounts])
    errors: list[str] = field(default_factory=list[str])  # one for each file that was not read
    warnings: list[str] = field(default_factory=list[str])  # the first few
    warning_count: int = 0
    passed_over: list[str] = field(default_factory=list[str])  # in folders, and not runs
    on_problem: Callable[[str, str], None] = lambda severity, message: None
    partly_understood: list[str] = field(default_factory=list[str])  # lost calls or results

    @property
    def calls(self) -> int:
        return sum(counts.calls for counts in list(self.formats.values()))

    def error(self, message: str) -> None:
        self.errors.append(_shown(message))
        self.on_problem("error", self.errors[-1])

    def warn(self, message: str) -> None:
        self.warning_count += 1
        if len(self.warnings) < _WARNINGS_KEPT:
            self.warnings.append(_shown(message))
            self.on_problem("warning", self.warnings[-1])

    def summary(self) -> list[str]:
        """
        >>> Report({"codex": FormatCounts(files=1, calls=31, skipped=2)}).summary()
        ['codex: 31 calls read from 1 file, 2 lines skipped']
        """
        lines = [
            f"{name}: {counted(counts.calls, 'call')} read from {counted(counts.files, 'file')}, "
            f"{counted(counts.skipped, 'line')} skipped"
            + (f"; {counted(counts.turns, 'model turn')}" if counts.turns else "")
            + (
                f"; no calls in {counted(idle, 'file')}"
                if (idle := counts.files_without_calls)
                else ""
            )
            for name, counts in sorted(self.formats.items())
        ]
        if unshown := self.warning_count - len(self.warnings):
            lines.append(f"{counted(unshown, 'more warning')} not shown")
        if partly := self.partly_understood:
            lines.append(f"{counted(len(partly), 'file')} only partly understood: {_some(partly)}")
        if others := self.passed_over:
            lines.append(
                f"passed over {counted(len(others), 'file')} with no runs: {_some(others)}"
            )
        return lines


def _some(names: list[str]) -> str:
    return ", ".join(map(_shown, names[:5])) + ", …" * (len(names) > 5)


def _shown(with_paths: str) -> str:
    return printable(from_system(with_paths))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
