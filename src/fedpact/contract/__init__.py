"""The terms of a run. They are all that passes from planning to training and pay."""

from fedpact.contract.appraisal import Appraisal
from fedpact.contract.settings import (
    AloneSettings,
    ExactLimits,
    LocalTraining,
    PrivacyTier,
    Quota,
    SecureTerms,
    TrainingSettings,
    WarmStart,
)
from fedpact.contract.study import StudyTerms
from fedpact.contract.terms import (
    ROUNDING,
    RULES,
    AuditPolicy,
    AuditTerms,
    Contract,
    OwnerContract,
    Pay,
    Rules,
    UpdateBounds,
    Valuation,
)

__all__ = [
    "ROUNDING",
    "RULES",
    "AloneSettings",
    "Appraisal",
    "AuditPolicy",
    "AuditTerms",
    "Contract",
    "ExactLimits",
    "LocalTraining",
    "OwnerContract",
    "Pay",
    "PrivacyTier",
    "Quota",
    "Rules",
    "SecureTerms",
    "StudyTerms",
    "TrainingSettings",
    "UpdateBounds",
    "Valuation",
    "WarmStart",
]
