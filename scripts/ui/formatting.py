"""Numbers and tables as text."""


def number(value: float | None, otherwise: str = "none yet") -> str:
    if value is None:
        return otherwise
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def printable(text: str) -> str:
    """With line breaks and a terminal's control codes spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def table(rows: list[dict[str, str]]) -> str:
    """In Markdown, padded so that it also reads well as it is."""
    rows = [{_cell(title): _cell(text) for title, text in row.items()} for row in rows]
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}
    lines = [{title: title for title in widths}, {t: "-" * w for t, w in widths.items()}, *rows]
    return "\n".join(
        f"| {' | '.join(line[title].ljust(width) for title, width in widths.items())} |"
        for line in lines
    )


def _cell(text: str) -> str:
    return printable(text).replace("|", "\\|")
