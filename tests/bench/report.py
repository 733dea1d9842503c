"""Prints tables, and keeps score of the targets."""

from collections.abc import Sequence


class Report:
    def __init__(self) -> None:
        self._verdicts: list[tuple[bool, str]] = []

    def table(self, title: str, *columns: str) -> None:
        print(f"\n## {title}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}", flush=True)

    def row(self, *cells: object) -> None:
        print(f"| {' | '.join(f'{c:.2f}' if isinstance(c, float) else str(c) for c in cells)} |", flush=True)

    def at_least(self, target: str, figures: Sequence[float], bound: float) -> None:
        self._verdicts.append((min(figures) >= bound, f"{target}: {min(figures):.2f}, at least {bound:g}"))

    def below(self, target: str, figures: Sequence[float], bound: float) -> None:
        self._verdicts.append((max(figures) < bound, f"{target}: {max(figures):.2f}, below {bound:g}"))

    def summarize(self) -> bool:
        """Prints each target with its worst figure, and returns whether all were met."""
        print("\n## Targets\n")
        for met, text in self._verdicts:
            print(f"- {'met' if met else 'MISSED'}: {text}")
        return all(met for met, _ in self._verdicts)
