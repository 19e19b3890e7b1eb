"""Every error that a user can cause."""


class SymbayesError(Exception):
    """The base of all errors that name a cause in the user's input."""


class ModelError(SymbayesError):
    """A model or query that cannot be read, or that makes no sense."""

    def __init__(self, message: str, line: int | None = None, column: int | None = None, source: str = "") -> None:
        super().__init__(message, line, column, source)
        self.message, self.line, self.column, self.source = message, line, column, source

    def __str__(self) -> str:
        if self.line is None:
            return self.message
        column = self.column or 1
        text = f"line {self.line}, column {column}: {self.message}"
        return f"{text}\n    {self.source}\n    {' ' * (column - 1)}^" if self.source else text


class DomainError(SymbayesError):
    """A value outside its domain, or a quantity that is undefined."""


class ImproperPosteriorError(SymbayesError):
    """A posterior whose integral diverges."""


class PrecisionError(SymbayesError):
    """The digits asked for could not be vouched for."""


class BudgetError(PrecisionError):
    """A call that ran out of time or memory."""


class UnsupportedError(SymbayesError):
    """A sound question that is past a stated limit, or that no rule answers."""


class VerificationError(SymbayesError):
    """A step that fails its numerical check, or that could not be checked."""
