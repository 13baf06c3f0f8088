"""A home's keys, its backup and its return, as documents."""

from fedpact.identity.keys import OwnerKeys
from fedpact.owner.backups import Backup, Restoration
from fedpact.report.document import Document, ReportSection, ReportTable
from fedpact.report.formatting import epsilon

_STEPS = (
    "Start your node, which fetches what you signed from each hub. Give each folder that you answered by hand to "
    "`restore()` as `recount=`.",
    "A publisher can withhold records. So hold the list against your own mail and payments. An offer that you accepted "
    "must say so.",
    "When none is missing, give `confirm=True` to `restore()`. Your peers must then confirm your new fingerprint.",
)


def keys_document(keys: OwnerKeys) -> Document:
    """The fingerprint, and where and how the keys are kept."""
    kept = ", under a passphrase" * keys.has_passphrase
    words = [
        f"Your fingerprint, for the other parties to confirm: {keys.fingerprint}",
        f"Your keys are in your home, {keys.home}{kept}. Keep that to yourself.",
    ]
    return Document("", words, [])


def backup_document(backup: Backup) -> Document:
    """What was copied."""
    words = f"{backup.files:,} files of {backup.home} are copied. They include your private keys, and are encrypted."
    return Document("", [words, "Keep the passphrase elsewhere. Without it nobody can restore them."], [])


def restoration_document(state: Restoration) -> Document:
    """Whether the home spends, what it has counted again, and what is left to do."""
    if state.fingerprint:
        words = ["Your home spends again.", f"Your new fingerprint, for your peers to confirm: {state.fingerprint}"]
        return Document("", [*words, "Make a new backup now."], [])
    if state.frozen is None:
        return Document("", ["Nothing shows that your home is an older copy, so it may spend."], [])
    words = [] if state.files is None else [f"{state.files:,} files came back into {state.home}."]
    words.append(f"Your home {state.frozen}. It spends nothing until what it forgot is counted again.")
    rows = [
        [
            f"{one.time:%Y-%m-%d}",
            one.publisher,
            one.purpose,
            "accepted" if one.accepted else "only bid",
            "unbounded" if one.epsilon is None else epsilon(one.epsilon),
        ]
        for one in state.counted
    ]
    table = ReportTable(["Day", "Publisher", "Purpose", "You", "ε counted"], rows, 4, is_result=True)
    sources = f"Records were sought in: {', '.join(state.sources) or 'nothing yet'}."
    counted = ReportSection("Counted so far", [table if rows else "No bid and no acceptance.", sources])
    return Document("", words, [counted, ReportSection("What to do", _STEPS)])
