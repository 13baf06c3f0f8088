"""A node's calls to the post of its hub."""

import hashlib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import httpx
from pydantic import ValidationError

from fedpact.errors import FedpactError
from fedpact.files import writing_whole
from fedpact.identity import Identity
from fedpact.identity.keys import PublicKeys
from fedpact.identity.signatures import Signed
from fedpact.identity.succession import followed
from fedpact.names import visible
from fedpact.offers.folders import AWARD, OFFER
from fedpact.offers.own_records import OwnRecords
from fedpact.standing import post
from fedpact.standing.post import HubCard, JobNews, MemberList, News
from fedpact.standing.post import RefusedError as RefusedError

_PATIENCE = 20  # seconds
_LARGEST_CARD, _LARGEST_NEWS = 2**20, 2**27


class UnreachableError(FedpactError):
    """The hub did not answer, or is busy. The same call may work later."""


class OtherCertificateError(UnreachableError):
    """What answers has not the certificate or the keys of the hub's card. The hub may have a new card."""


def fetch_card(address: str, fingerprint: str, known: PublicKeys | None = None) -> tuple[Signed, HubCard]:
    """The card of the hub at `address`, if its keys have that `fingerprint`, or follow from those that were `known`."""
    # Nothing is sent, and only the signature is trusted, so this one call needs no certificate.
    by_proxy = address.rpartition(":")[0] not in ("127.0.0.1", "localhost", "[::1]")
    with httpx.Client(base_url=f"https://{address}", verify=False, trust_env=by_proxy, timeout=_PATIENCE) as http:
        body = _read(_answer(http, post.CARD), _LARGEST_CARD)
    try:
        signed = Signed.model_validate_json(body)
        card = signed.opened(HubCard)
        has_followed = known is not None and followed(known, card.successions) == card.keys
        if signed.key == card.keys.signing and (card.keys.fingerprint == fingerprint or has_followed):
            return signed, card
    except ValueError:
        pass
    raise RefusedError(f"What answers at {address} is not the hub that invited you. Ask the publisher for its address.")


class Post:
    """For the member with this `name` and `identity`. Several threads may call at once."""

    def __init__(self, http: httpx.Client, card: HubCard, name: str, identity: Identity) -> None:
        """`http` trusts only the certificate of the `card`. It is closed with this."""
        self._http, self._card, self._name, self._identity = http, card, name, identity

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def join(self, secret: str) -> None:
        """Become a member, by an invitation's `secret`."""
        self._ask(post.Join(secret=secret, keys=self._identity.public_as(self._name)))

    def news(self, seen: str | None = None, hold: float = post.LONGEST_HOLD) -> News:
        """As soon as its digest is not the one that was `seen`, or else after `hold` seconds."""
        body = self._ask(post.AskNews(seen=seen, hold=hold))
        try:
            news = News.model_validate_json(body)
            self.members(news)
        except ValueError:
            raise UnreachableError("The hub's news cannot be read. Both sides may need the same release.") from None
        return news

    def members(self, news: News) -> MemberList:
        """The list in the `news`, which the publisher has signed."""
        return news.members.opened(MemberList, self._card.keys.signing)

    def collect(self, job: JobNews, folder: Path) -> list[str]:
        """Fetch the job's files that `folder` lacks, and return their names. A record comes after what it names."""
        fetched = []
        for name in sorted(job.files, key=lambda name: (name.startswith("statement-"), name == AWARD, name == OFFER)):
            if _hash_of(folder / name) != (file := job.files[name]).sha256:
                with writing_whole(folder / name) as target:
                    digest = hashlib.sha256()
                    for part in _at_most(self._call(post.Fetch(job=job.id, sha256=file.sha256)), file.size):
                        digest.update(part)
                        target.write(part)
                    if digest.hexdigest() != file.sha256:
                        raise UnreachableError(f"{name} did not come whole from the hub.")
                fetched.append(name)
        return fetched

    def send(self, job: str, answer: Signed) -> None:
        """A bid, a pick, an acceptance or a withdrawal. It is on the hub's disk when this returns."""
        self._ask(post.Send(job=job, answer=answer))

    def own_records(self) -> tuple[OwnRecords, ...]:
        """This member's bids and acceptances, in all jobs. Their signatures are not checked yet."""
        try:
            return post.Records.model_validate_json(self._ask(post.AskRecords())).records
        except ValidationError:
            raise UnreachableError("The hub's records cannot be read. Both sides may need the same release.") from None

    def leave(self) -> None:
        """Only a new invitation undoes this."""
        self._ask(post.Leave())

    def _ask(self, request: post.Request) -> bytes:
        return _read(self._call(request), _LARGEST_NEWS)

    def _call(self, request: post.Request) -> Iterator[bytes]:
        ticket = _read(_answer(self._http, post.TICKET), 200).decode("ascii", "ignore")
        hub, successions = self._card.keys.fingerprint, self._identity.successions
        call = post.PostCall(hub=hub, name=self._name, ticket=ticket, request=request, successions=successions)
        return _answer(self._http, post.CALL, self._identity.sign(call).model_dump_json().encode())


def _answer(http: httpx.Client, path: str, content: bytes = b"") -> Iterator[bytes]:
    with _naming_faults(http), http.stream("POST", path, content=content) as response:
        if response.status_code == httpx.codes.UNPROCESSABLE_ENTITY:
            words = next(response.iter_raw(2000), b"").decode(errors="replace")
            raise RefusedError(f"The hub says: {visible(words)}")
        if response.status_code == httpx.codes.MISDIRECTED_REQUEST:
            raise OtherCertificateError("The hub has other keys than those of its card.")
        response.raise_for_status()
        yield from response.iter_raw()  # not unpacked, so its size is the one that is counted


@contextmanager
def _naming_faults(http: httpx.Client) -> Iterator[None]:
    address = http.base_url.netloc.decode()
    try:
        yield
    except httpx.HTTPStatusError as error:
        raise UnreachableError(f"The hub at {address} answers with status {error.response.status_code}.") from None
    except httpx.ProxyError as error:
        raise UnreachableError(
            f"Your proxy does not pass calls to {address} ({error}). If it need not, list it in NO_PROXY."
        ) from None
    except httpx.HTTPError as error:
        if isinstance(error.__cause__ and error.__cause__.__context__, ssl.SSLCertVerificationError):
            raise OtherCertificateError(f"{address} does not have the certificate that its publisher named.") from None
        raise UnreachableError(f"The hub at {address} does not answer.") from None


def _at_most(parts: Iterator[bytes], size: int) -> Iterator[bytes]:
    for part in parts:
        if (size := size - len(part)) < 0:
            raise UnreachableError("The hub has sent more than it may.")
        yield part


def _read(parts: Iterator[bytes], most: int) -> bytes:
    return b"".join(_at_most(parts, most))


def _hash_of(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
