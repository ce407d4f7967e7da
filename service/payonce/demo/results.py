"""What a scene saw, beside what it should have seen, and how that is printed."""

from dataclasses import dataclass

from rich import box
from rich.table import Table
from rich.text import Text

WIDTH = 80
# In place of an expected value, for one that depends on timing.
ANY = object()


@dataclass(frozen=True, slots=True)
class Line:
    label: str
    seen: tuple[object, ...]
    expected: tuple[object, ...]

    @property
    def is_right(self) -> bool:
        return all(map(_agrees, self.seen, self.expected)) and len(self.seen) == len(self.expected)


@dataclass(frozen=True, slots=True)
class Results:
    title: str
    headings: tuple[str, ...]
    lines: list[Line]

    def table(self, width: int) -> Table:
        table = Table(
            title=Text(self.title, style="bold"),
            title_justify="left",
            box=box.SIMPLE_HEAD,
            header_style="dim",
            width=min(width, WIDTH),
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
        )
        table.add_column(self.headings[0], ratio=1)
        for heading in (*self.headings[1:], ""):
            table.add_column(heading, overflow="fold")
        for line in self.lines:
            verdict = Text("ok", "green") if line.is_right else Text("WRONG", "bold red")
            table.add_row(Text(line.label), *map(_cell, line.seen, line.expected), verdict)
        return table


def _agrees(seen: object, expected: object) -> bool:
    return expected is ANY or seen == expected


def _cell(seen: object, expected: object) -> Text:
    if _agrees(seen, expected):
        return Text(str(seen))
    return Text(f"{seen}\nexpected {expected}", "red")
