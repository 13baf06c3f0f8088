"""Mechanisms: bids in, and each owner's samples, tier and pay out. Subclass `DirectMechanism` for your own."""

from fedpact.contract import PrivacyTier
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.mechanisms.base import Allocation, DirectMechanism
from fedpact.mechanisms.tender import Award, Bid, Objective, Tender

__all__ = ["AccuracyModel", "Allocation", "Award", "Bid", "DirectMechanism", "Objective", "PrivacyTier", "Tender"]
