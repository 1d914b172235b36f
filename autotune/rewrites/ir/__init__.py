"""A kernel's body as a small tree that rewrites can change: reading it, analysing it, and printing it again."""


class NotApplicableError(Exception):
    """Why a kernel cannot be rewritten in some way, as the end of a sentence."""
