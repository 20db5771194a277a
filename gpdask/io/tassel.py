"""The lines in angle brackets that open TASSEL's <Trait> and <Phenotype> files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

_TAG = re.compile(r"\s*<([^>]+)>(.*)")
_MOST_TAG_LINES = 8


@dataclass
class Tags:
    kinds: list[str] = field(default_factory=list)
    """For each column after the IDs: data, factor or covariate."""
    all_kind: str = "data"
    environments: list[list[str]] = field(default_factory=list)

    def qualified(self, headings: Sequence[str]) -> list[str]:
        """With <Header name=env>, a trait has a column for each environment."""
        names = list(headings)
        for labels in self.environments:
            for column, label in enumerate(labels[: len(names) - 1], 1):
                names[column] += f"_{label}"
        return names

    def not_traits(self, names: Sequence[str]) -> list[str]:
        kinds = self.kinds or [self.all_kind] * len(names)
        return [name for name, kind in zip(names[1:], kinds, strict=False) if kind != "data"]


def read_tags(text: str) -> tuple[str, Tags]:
    """The text as a plain table with the same line numbers, and what its tags said."""
    tags = Tags()
    if not text[:100].lstrip().startswith("<"):
        return text, tags
    lines = text.split("\n", _MOST_TAG_LINES)
    for number, line in enumerate(lines[:_MOST_TAG_LINES]):
        match = _TAG.fullmatch(line)
        tag, rest = (match[1].lower(), match[2]) if match else ("", line)
        words = re.findall(r"[^\s,;]+", rest)
        if tag == "trait":
            lines[number] = f"Taxa{rest}"
            continue
        if tag.startswith("header"):
            tags.environments.append(words)
        elif tag == "use":
            tags.kinds = [word.lower() for word in words]
        elif tag in ("covariate", "factor"):
            tags.all_kind = tag
        elif (
            not tag
            and words[1:]
            and {*map(str.lower, words[1:])} <= {"data", "factor", "covariate"}
        ):
            tags.kinds = [word.lower() for word in words[1:]]
        elif not tag:
            continue
        lines[number] = ""
    return "\n".join(lines), tags
