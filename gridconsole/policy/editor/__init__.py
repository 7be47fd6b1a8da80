"""The policy form: a draft as it was typed, and its translation to and from expressions."""
