"""What one expression may cost, so that nobody's can stall a controller or an agent."""

MAX_LENGTH = 32_768
MAX_TOKENS = 10_000
MAX_NESTING = 100

# A step is about half a microsecond: an operand, a list item, or this many characters handled in bulk.
STEPS_PER_SECOND = 2_000_000
MAX_STEPS = 30_000
CHARACTERS_PER_STEP = 32
# Summed along a chain of attributes. A level takes two Python frames at most, of the 1,000 that a thread has.
MAX_DEPTH = 256

MAX_PATTERN_LENGTH = 1024
MAX_PATTERN_NESTING = 20


class LimitExceeded(Exception):
    """Abandons the whole evaluation, because `isError()` would carry on after a mere ERROR."""
