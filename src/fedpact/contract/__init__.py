"""The terms of a run. They are all that passes from planning to training and pay."""

from fedpact.contract.appraisal import Appraisal
from fedpact.contract.settings import (
    AloneSettings,
    LocalTraining,
    PrivacyTier,
    Quota,
    SecureTerms,
    TrainingSettings,
    WarmStart,
)
from fedpact.contract.terms import AuditPolicy, AuditTerms, Contract, OwnerContract, Pay, UpdateBounds, Valuation

__all__ = [
    "AloneSettings",
    "Appraisal",
    "AuditPolicy",
    "AuditTerms",
    "Contract",
    "LocalTraining",
    "OwnerContract",
    "Pay",
    "PrivacyTier",
    "Quota",
    "SecureTerms",
    "TrainingSettings",
    "UpdateBounds",
    "Valuation",
    "WarmStart",
]
