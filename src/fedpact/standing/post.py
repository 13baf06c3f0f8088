"""The records of the post: what a node asks of its hub, and what it is told.

A node signs each call, with a ticket that the hub has just given and takes once. So no call can be replayed, and no
clock is needed. The post tells states and not changes, so either side may repeat any step.
"""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from fedpact.errors import InputError
from fedpact.identity.keys import PublicKeys
from fedpact.identity.signatures import Signed, sha256
from fedpact.offers.own_records import OwnRecords
from fedpact.records import Record
from fedpact.standing.jobs import JobId, Stage

CARD, TICKET, CALL = "/v1/post/card", "/v1/post/ticket", "/v1/post/call"
LONGEST_HOLD = 25  # seconds, which proxies allow
Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Words = Annotated[str, Field(max_length=2000)]
_STEP = r"[\w-][\w.-]{0,199}"
FileName = Annotated[
    str,
    Field(
        pattern=r"^((offer|list|award|model|study|statement-[0-9a-f]{8})\.json|offer\.html|publisher\.crt"
        rf"|model\.safetensors|code/([\w-]+/)*[\w-]+\.py|pretrained(/{_STEP})+)$",
        max_length=250,
    ),
]
"""All that a publisher hands an owner. None leads out of a folder, or replaces what the owner has written there."""
AnswerKind = Literal["bid", "pick", "acceptance", "withdrawal"]


Successions = Annotated[tuple[Signed, ...], Field(max_length=100)]


class RefusedError(InputError):
    """The hub has refused the call, and will do so again."""


class HubCard(Record):
    """Signed by the publisher, whose fingerprint is in the invitation. So it vouches for the hub's certificate."""

    kind: Literal["hub"] = "hub"
    keys: PublicKeys
    successions: Successions = ()
    certificate: Annotated[str, Field(max_length=100_000)]
    issued: AwareDatetime


class MemberList(Record):
    """Signed by the publisher, and the same for all. It is only the publisher's word until owners compare it."""

    kind: Literal["members"] = "members"
    members: Annotated[tuple[PublicKeys, ...], Field(max_length=100_000)]
    """In the order of their names."""


class Withdrawal(Record):
    """An owner declines its award, or gives no more rounds. It gives no reason, as that could tell of its rows."""

    kind: Literal["withdrawal"] = "withdrawal"
    offer: str
    name: str


class Join(Record):
    """Use an invitation. The same keys may do so again."""

    action: Literal["join"] = "join"
    secret: str
    keys: PublicKeys


class AskNews(Record):
    """The hub holds this for up to `hold` seconds, while its `News.digest` is the one that was `seen`."""

    action: Literal["news"] = "news"
    seen: str | None
    hold: Annotated[float, Field(ge=0, le=LONGEST_HOLD)]


class Fetch(Record):
    """One of the files that the news lists."""

    action: Literal["fetch"] = "fetch"
    job: JobId
    sha256: Hash


class Send(Record):
    """A signed bid, pick, acceptance or withdrawal."""

    action: Literal["send"] = "send"
    job: JobId
    answer: Signed


class AskRecords(Record):
    """The member's own bids and acceptances, by which a restored home counts its ε again."""

    action: Literal["records"] = "records"


class Leave(Record):
    """Get no more offers, and withdraw from all jobs. Statements that are due can still be fetched."""

    action: Literal["leave"] = "leave"


Request = Join | AskNews | Fetch | Send | AskRecords | Leave


class PostCall(Record):
    """What a node signs. `hub` is the publisher's fingerprint, so no hub can pass a call on to another."""

    kind: Literal["call"] = "call"
    hub: str
    name: Annotated[str, Field(max_length=1000)]
    ticket: Annotated[str, Field(max_length=200)]
    request: Annotated[Request, Field(discriminator="action")]
    successions: Successions = ()
    """By these the hub follows the member to its present keys."""


class Records(Record):
    """For each job in which a member has bid."""

    records: tuple[OwnRecords, ...]


class PostedFile(Record):
    """A file that waits for one owner."""

    sha256: Hash
    size: Annotated[int, Field(ge=0, le=2**34)]


class JobNews(Record):
    """One job, for one owner who was invited to it. It tells nothing of another owner."""

    id: JobId
    stage: Stage
    why: Words | None = None
    until: AwareDatetime | None = None
    """When the hub stops waiting for bids, picks or acceptances."""
    files: Annotated[dict[FileName, PostedFile], Field(max_length=1000)]
    """The owner's whole folder, as it would be passed by hand. When the job is over, nothing more comes."""
    taken: dict[AnswerKind, Hash]
    """The `Signed.sha256` of what the hub has of the owner's."""


class News(Record):
    """All that the hub has for one member."""

    members: Signed
    """A `MemberList`."""
    is_member: bool
    """False once it has left or was revoked. It then gets only the end of the jobs that it was in."""
    jobs: tuple[JobNews, ...]

    @property
    def digest(self) -> str:
        """It changes whenever there is news."""
        return sha256(self.model_dump_json())
