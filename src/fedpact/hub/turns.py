"""Whose turn it is in a job, and who has gone from it."""

from collections.abc import Mapping
from functools import lru_cache

from fedpact.hub.folders import JobFolder, JobState
from fedpact.hub.members import MemberEntry
from fedpact.identity.signatures import Signed
from fedpact.offers.records import SignedBid


@lru_cache(maxsize=1024)
def opened_bid(signed: Signed) -> SignedBid:
    """It is looked at many times a second while a job waits."""
    return signed.opened(SignedBid)


def gone(folder: JobFolder, members: Mapping[str, MemberEntry]) -> set[str]:
    """Those who have withdrawn, have left or are revoked, or no longer have the keys of their bid."""
    found = set()
    for name in folder.submission.invited:
        member, bid = members.get(name, MemberEntry(state="revoked")), folder.answer("bid", name)
        is_out = member.state in ("left", "revoked") and (bid is not None or member.expires is None)
        if is_out or folder.has("withdrawal", name) or (bid and opened_bid(bid).keys != member.keys):
            found.add(name)
    return found


def waited_for(folder: JobFolder, state: JobState, members: Mapping[str, MemberEntry]) -> list[str]:
    """The owners whose answers the job lacks, and may still get."""
    if state.is_over:
        return []
    if state.stage == "training":
        return list(state.asked)
    if state.stage == "accepting":
        names = [name for name in state.parts or () if not folder.has("acceptance", name)]
    elif state.bidders is None:
        names = [name for name in folder.submission.invited if not folder.has("bid", name)]
    else:
        names = [name for name in state.picking if not folder.has("pick", name)]
    out = gone(folder, members) if names else ()
    return [name for name in names if name not in out]
