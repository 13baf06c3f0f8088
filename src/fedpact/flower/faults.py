"""What an owner logs and sends when its own side fails."""

import logging
import traceback

from flwr.app import RecordDict

from fedpact.flower.messages import pack_note


def failure(what: str, error: Exception) -> RecordDict:
    """An error's text may quote a cell. So the log gets only its kind and its place, and the publisher nothing."""
    place = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("fedpact").error("%s: %s, at\n%s", what, type(error).__name__, place)
    return pack_note("failure", "")
