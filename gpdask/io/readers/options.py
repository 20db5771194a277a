"""What a user, or the data that a file will be used with, says about how to read it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from gpdask.data.phenotype_table import PhenotypeTable
from gpdask.errors import InputError, unknown, whole_number

CODINGS = ("dosage", "0/1", "-1/0/1")
MOST_PLOIDY = 100


class Like(Protocol):
    """Genotypes or a saved model. If it has `markers` too, they settle a table's orientation."""

    @property
    def ploidy(self) -> int: ...

    @property
    def coding(self) -> str: ...


@dataclass(frozen=True)
class ReadOptions:
    coding: str | None = None
    ploidy: int | None = None
    markers_in: str | None = None
    field: str | None = None
    like: Like | None = None
    """It settles what the file leaves open, and overrules nothing."""
    phenotypes: PhenotypeTable | None = None
    """Its IDs settle a table's orientation."""
    report: Callable[[float], None] = lambda share: None
    """Takes the share of the file that has been read."""

    def __post_init__(self) -> None:
        for kind, value, choices in (
            ("coding", self.coding, CODINGS),
            ("markers_in", self.markers_in, ("rows", "columns")),
            ("field", self.field, ("GT", "DS")),
        ):
            if value is not None and value not in choices:
                raise unknown(kind, value, choices)
        if self.ploidy is not None:
            whole_number("ploidy", self.ploidy, least=1, most=MOST_PLOIDY)

    @property
    def expected_ploidy(self) -> int | None:
        return self.ploidy or (self.like.ploidy if self.like else None)

    def require_fit(self, origin: str, ploidy: int | None = None, is_vcf: bool = False) -> None:
        """For a format that has its own coding, and perhaps a fixed ploidy."""
        if self.coding not in (None, "dosage") or (ploidy and self.ploidy not in (None, ploidy)):
            held = f"dosages of ploidy {ploidy}" if ploidy else "alleles"
            raise InputError(f"{origin} holds {held}, and can be read in no other way.")
        if not is_vcf:
            self.require_no_field(origin)

    def require_no_field(self, origin: str) -> None:
        if self.field:
            raise InputError(f"field= (--field) is for VCF and BCF files, and {origin} is neither.")
