"""What may be said of a cause. "Defect" is a claim about other people's work, so only a review makes it."""

from __future__ import annotations

import enum

from hookmatrix_cell.protocol.expectations import Review


class Category(str, enum.Enum):
    """In the order in which reports list them."""

    UNEXPLAINED = "unexplained"
    DEFECT = "defect"
    NOT_REVIEWED = "not reviewed"
    LIBRARY = "in a library"
    UNLIKE_TORCH = "unlike torch"
    NO_PROMISE = "no promise"
    DOCUMENTED = "documented"
    DESIGN = "design difference"
    UNSUPPORTED = "unsupported"

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]

    @property
    def heading(self) -> str:
        if self in (Category.DEFECT, Category.DESIGN):
            return f"{self.capitalize()}s"
        return self.capitalize()


_MEANINGS = {
    Category.UNEXPLAINED: "No expectation records this failure.",
    Category.DEFECT: "The framework breaks its own promise.",
    Category.NOT_REVIEWED: "Nobody has checked this against what the framework promises.",
    Category.LIBRARY: "The cause lies in a library, and not in the framework.",
    Category.UNLIKE_TORCH: "The framework promises nothing here, and torch does otherwise.",
    Category.NO_PROMISE: "The framework promises nothing here.",
    Category.DOCUMENTED: "The framework's authors say that it works so.",
    Category.DESIGN: "It is recorded as intended by the framework's authors.",
    Category.UNSUPPORTED: "An API is missing, or a feature fails without any hook.",
}


def category_of(
    framework: str, *, review: Review | None = None, intended: bool | None = None, library: str | None = None
) -> Category:
    """The category of a recorded difference."""
    if library:
        return Category.LIBRARY
    if review == "documented":
        return Category.DOCUMENTED
    if review == f"unlike-{framework}":  # nothing is unlike itself
        return Category.NO_PROMISE
    if review == "unlike-torch":
        return Category.UNLIKE_TORCH
    if intended:
        return Category.DESIGN
    if review == "defect":
        return Category.DEFECT
    return Category.NOT_REVIEWED
