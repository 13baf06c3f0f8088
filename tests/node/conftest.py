"""A node's home, and a hub that is only a folder of files. Each step is taken by a call, with no thread."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from sales import Lenders, loans

import fedpact
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.signatures import sha256
from fedpact.node.courier import due_answers, jobs_at, take_news, take_offer
from fedpact.node.hubs import JoinedHub, Seat
from fedpact.node.listing import with_spending
from fedpact.node.steps import step
from fedpact.standing.client import Post
from fedpact.standing.post import HubCard, JobNews, PostedFile

POLICY = {
    "purposes": '"any"',
    "columns": '"any"',
    "algorithms": '"any"',
    "max_epsilon": 10,
    "max_epsilon_a_year": 100,
    "answer_after_seconds": 0.1,
}


class Shelf(Post):
    """The post's own `collect`, over files in memory."""

    def __init__(self):
        self.content, self.asked = {}, []

    def news_of(self, job, files, stage="bidding", **more):
        self.content |= {sha256(content): content for content in files.values()}
        listed = {name: PostedFile(sha256=sha256(content), size=len(content)) for name, content in files.items()}
        return JobNews(id=job, stage=stage, files=listed, **{"taken": {}} | more)

    def _call(self, request):
        self.asked.append(request.sha256)
        yield self.content[request.sha256]


class Owner:
    """North, whose home is the test's. It has joined the hub of the publisher of these `sales`."""

    def __init__(self, folder, sales):
        self.folder, self.sales, self.home, self.shelf = folder, sales, Home.current(), Shelf()
        self.publisher = Identity.of(sales.home)
        card = HubCard(keys=self.publisher.public, certificate="", issued=datetime.now(UTC))
        self.hub = JoinedHub(self.home, self.publisher.fingerprint)
        seat = {"address": "127.0.0.1:1", "fingerprint": self.hub.fingerprint, "name": "North"}
        self.hub.take_seat(Seat(**seat, signed_card=self.publisher.sign(card)))
        self.data = folder / "loans.csv"
        loans(200, 1).to_csv(self.data, index=False)

    def start(self, limit=50, **options):
        fedpact.node(**{"data": self.data, "limit": limit} | options, wait=False)
        return self

    def policy(self, prices="unit_cost = 0.3\nleak_price = 2", **changes):
        keys = POLICY | {"publishers": f'["{self.hub.fingerprint}"]'} | changes
        lines = [f"{key} = {value}" for key, value in keys.items() if value is not None]
        (path := self.folder / "policy.toml").write_text("\n".join([*lines, "[prices]", prices]))
        return fedpact.policy(path)

    def files(self, folder):
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def offered(self, sale="auction", job="0000000a", **more):
        """The job, once the node has done what it does by itself."""
        news = self.shelf.news_of(job, self.files(self.sales[sale].offer.owners["North"]), **more)
        take_offer(self.hub, self.shelf, news)
        return self.told(news)

    def told(self, news):
        take_news(job := jobs_at(self.hub)[news.id], self.shelf, news)
        step(job)
        return job

    def sent(self, job, sale="auction", bid=None):
        """What the publisher answers to the job's bid, which is the only one."""
        sale, work = self.sales[sale], self.folder / f"sale {job.id}"
        if not work.exists():
            shutil.copytree(sale.folder / "offer", work / "offer")
        (bid or job.kept.bid()[0]).write(work / "offer/bids/north.json")
        if job.kept.file_for("pick").exists():
            shutil.copy(job.kept.file_for("pick"), work / "offer/bids")
        with sale.as_publisher():
            made = fedpact.deploy(sale.scenario, work / "fed", address="127.0.0.1:1", bids=work / "offer/bids")
        return self.files(Path((made.owners | made.left_out | made.waiting)["North"]).parent)

    def awarded(self, job, sale="auction", bid=None, stage="accepting"):
        return self.told(self.shelf.news_of(job.heard.id, self.sent(job, sale, bid), stage))

    def ended(self, job, stage="cancelled"):
        return self.told(self.shelf.news_of(job.heard.id, {}, stage))

    def due(self, job):
        """The kinds of the answers that leave, once any hold is over."""
        if (approval := job.answer.approval) and approval.leaves:
            job.note(approval=approval.model_copy(update={"leaves": approval.time}))
        return [signed.body.partition('"kind":"')[2].partition('"')[0] for signed in due_answers(job)]

    def status(self, job):
        return with_spending(job)

    @property
    def snapshots(self):
        return list((self.home.path / "snapshots").rglob("*.csv"))


class Sales(dict):
    """Offers of one publisher, each made when it is first needed."""

    KINDS = {  # noqa: RUF012
        "auction": {},
        "another": {"publisher.purpose": "Good loans."},
        "loose": {"privacy.delta": 5e-5, "market.appraisal": None},
        "menu": {"market.solver": "menu", "market.appraisal": None},
        "agreed": {"market": {"solver": "agreed", "owners": [{"name": "North", "rows": 200, "agreed_pay": 80}]}}
        | {"privacy.tiers": [{"name": "usual", "epsilon": 3}]},
        "bare": {"market": {"solver": "agreed", "owners": [{"name": "North", "rows": 200, "agreed_pay": 80}]}}
        | {"privacy": None},
    }

    def __init__(self, folder):
        self.folder, self.home = folder, Home(folder / "home")
        Identity.of(self.home)

    def __missing__(self, kind):
        (folder := self.folder / kind).mkdir()
        (folder / "offer home").symlink_to(self.home.path)
        self[kind] = Lenders(folder, ["North"], **self.KINDS[kind])
        return self[kind]


@pytest.fixture(scope="session")
def sales(tmp_path_factory):
    return Sales(tmp_path_factory.mktemp("sales"))


@pytest.fixture
def north(tmp_path, sales):
    return Owner(tmp_path, sales)
