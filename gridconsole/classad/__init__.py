"""HTCondor's ClassAd expression language, with limits that make anyone's expression safe to evaluate."""

from gridconsole.classad.analysis import ANYTHING, Comparison, Reference
from gridconsole.classad.expression import EMPTY, Ad, Expression, in_old_syntax, parse
from gridconsole.classad.functions import FUNCTION_NAMES
from gridconsole.classad.lexer import ExpressionError, is_attribute_name
from gridconsole.classad.limits import MAX_LENGTH
from gridconsole.classad.printing import describe, literal
from gridconsole.classad.spelling import nearest
from gridconsole.classad.values import ERROR, UNDEFINED, Value, as_rank, is_true

__all__ = [
    "ANYTHING",
    "EMPTY",
    "ERROR",
    "FUNCTION_NAMES",
    "MAX_LENGTH",
    "UNDEFINED",
    "Ad",
    "Comparison",
    "Expression",
    "ExpressionError",
    "Reference",
    "Value",
    "as_rank",
    "describe",
    "in_old_syntax",
    "is_attribute_name",
    "is_true",
    "literal",
    "nearest",
    "parse",
]
