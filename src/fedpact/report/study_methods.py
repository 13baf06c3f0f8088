"""A paragraph of methods for a paper. Each sentence comes from the run's own terms and record."""

from collections.abc import Iterator
from importlib.metadata import version

from fedpact.contract import StudyTerms
from fedpact.data.persons import protected
from fedpact.publisher.results import Run
from fedpact.publisher.summary import NO_GUARANTEE
from fedpact.report.formatting import epsilon
from fedpact.report.study_regression import MEASURES, REGRESSIONS, rows_words
from fedpact.scenario.training import Training
from fedpact.studies.results import Fit, StudyResult


def methods(terms: StudyTerms, training: Training, run: Run) -> str:
    """Who took part, what protected them, and how each figure was found."""
    study, person_column = run.study, training.person_column
    assert study
    sentences = [
        *_sites(run, study, training.rounds),
        *_privacy(run, study, person_column),
        *_descriptions(terms, study),
    ]
    if study.fit:
        sentences += _regression(terms, study, study.fit, person_column)
    covered = "sampling error" if study.exact else "both sampling error and the added noise"
    sentences.append(f"Intervals are at 95% and cover {covered}. They are not adjusted for multiple comparisons.")
    return " ".join(sentences)


def _sites(run: Run, study: StudyResult, rounds: int) -> Iterator[str]:
    took_part = [owner for owner in run.owners if owner.rounds]
    sites = "1 site" if len(took_part) == 1 else f"{len(took_part):,} sites"
    if run.simulated:
        yield f"This is a simulation of a federated study at {sites}, made with fedpact {version('fedpact')}."
        yield "One machine held all rows, and played every site."
    else:
        yield f"Data at {sites} were analysed with fedpact {version('fedpact')}."
        yield "The rows stayed at each site, which sent only sums over them."
    privacy = run.plan.privacy
    if privacy and privacy.secure:
        apart = len(privacy.secure.open_rounds)
        how = "Secure aggregation was simulated" if run.simulated else "The sums were joined by secure aggregation"
        yield f"{how}." if not apart else f"{how}, except in {apart:,} of the rounds, where each site answered alone."
    if study.public_rows:
        yield f"The coordinator added {study.public_rows:,} rows of its own, with no noise and no privacy guarantee."
    if (played := max((owner.rounds + owner.missed_rounds for owner in run.owners), default=0)) < rounds:
        yield f"The study ended after {played:,} of its {rounds:,} rounds."
    if missed := sum(bool(owner.samples and (owner.missed_rounds or not owner.rounds)) for owner in run.owners):
        yield f"Of the sites with a contract, {missed:,} missed some or all rounds, which rest on the others."


def _privacy(run: Run, study: StudyResult, person_column: str | None) -> Iterator[str]:
    privacy = run.plan.privacy
    if study.exact or not privacy:
        yield "All sums were exact, with no noise added, so the results have no guarantee of differential privacy."
        return
    spent = sorted(owner.epsilon for owner in run.owners if owner.samples and owner.epsilon)
    if not spent:
        return
    least, most = epsilon(spent[0]), epsilon(spent[-1])
    figure = f"ε = {most} at each site" if least == most else f"ε from {least} to {most}, by site,"
    yield (
        "Each contribution to a sum was bounded, and Gaussian noise was added for differential privacy, with "
        f"{figure} and δ = {privacy.delta:g} over all analyses together."
    )
    subject = protected(person_column, privacy.owners_per_person, privacy.unit).replace(" owner", " site")
    condition = ""
    if secure := privacy.secure:
        colluding = "one site colludes" if secure.colluders == 1 else f"{secure.colluders:,} sites collude"
        condition = f", as long as no more than {colluding} with the coordinator"
    if NO_GUARANTEE in run.notes:
        yield f"In a real study, that would protect the presence of {subject}{condition}."
        yield "This simulation had a stated seed or imagined sites, so it guarantees no privacy."
    else:
        yield f"That protects the presence of {subject}{condition}."


def _descriptions(terms: StudyTerms, study: StudyResult) -> Iterator[str]:
    by = f", overall and by “{terms.by}”" * bool(terms.by)
    if study.summary:
        yield f"Variables are described over their known values{by}."
        if not study.exact and any(cell.measure == "mean" for cell in study.summary):
            yield "Means and deviations use values clipped far from the median, and quartiles use histograms."
    if study.curves:
        yield (
            f"Survival was estimated by the Kaplan–Meier method on grouped times{by}, with pointwise bands from "
            f"Greenwood's variance{' and that of the noise' * (not study.exact)}."
        )
    if study.log_rank and study.log_rank.p_value is not None:
        yield "The groups were compared by a log-rank test on those times."
    if (study.summary or study.curves) and study.counted == "persons":
        yield "In these descriptions each person counts once, with its rows weighted equally."


def _regression(terms: StudyTerms, study: StudyResult, fit: Fit, person_column: str | None) -> Iterator[str]:
    event = f", with the outcome's value “{fit.event}” as the event" if fit.event is not None else ""
    site = " and a fixed effect for each site" * terms.site_term
    yield (
        f"{MEASURES[fit.family].capitalize()}s are from a {REGRESSIONS[fit.family]} with the formula "
        f"“{fit.formula}”{site}{event}, fitted by Newton's method to the joint sums."
    )
    if fit.pieces:
        yield f"It was piecewise exponential: its baseline hazard was constant on each of {fit.pieces:,} periods."
    if not study.exact:
        clipped = ", and extreme scores were clipped" * (fit.family != "binomial")
        yield f"To bound their influence, records with unusual covariates got less weight{clipped}."
    unit = f"clustered by “{person_column}”" if person_column else "with rows taken as independent"
    yield f"Standard errors are robust (sandwich) ones, {unit}{', and include the noise' * (not study.exact)}."
    if terms.gaps == "category":
        yield "A missing covariate was coded by an indicator of its own."
    yield from rows_words(fit)
    if declined := sum(term.estimate is None for term in study.coefficients):
        yield f"Of {len(study.coefficients):,} coefficients, {declined:,} could not be estimated."
