"""The public function of a home's past sales."""

from fedpact.api.destinations import check_report
from fedpact.api.observed import observed
from fedpact.files import Location
from fedpact.history.past_jobs import past_jobs
from fedpact.history.results import SalesHistory
from fedpact.home import Home
from fedpact.hub.folders import job_folders
from fedpact.offers.folders import OFFER, RUN
from fedpact.report.history import history_document
from fedpact.report.html import save_page


@observed
def history(*, report: Location | None = None) -> SalesHistory:
    """The prices, tiers and gains of your jobs over time, beside the shares that the privacy game predicts.

    A publisher sees the jobs of its hub. An owner sees those that it has bid in, and nothing of another owner.

    Args:
        report: An HTML file to write the answer to, with charts. Only an earlier report is replaced.

    Example:
        for job in fedpact.history().jobs:
            print(job.purpose, job.sample_price, job.gain)
    """
    check_report(report)
    home = Home.current()
    undecided = {job.offer for job in job_folders(home) if (state := job.state()).parts is None and not state.is_over}
    offers = sorted(set(home.path.glob("jobs/*/offer")) - undecided)
    published = {offer: offer.parent / "deploy" / RUN for offer in offers}
    result = past_jobs(published, [file.parent for file in sorted(home.path.glob(f"offers/*/{OFFER}"))])
    save_page(history_document(result), report)
    return result
