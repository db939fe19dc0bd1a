class InputError(Exception):
    """The user's file, option or model is wrong. The message names it."""
