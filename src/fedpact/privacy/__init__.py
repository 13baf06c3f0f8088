"""Differential privacy accounting: ε from the noise, and the noise from ε."""

from fedpact.privacy.accounting import gaussian_epsilon, gaussian_sigma, printed_sigma, sampled_epsilon
from fedpact.privacy.mechanism import Noise, Unit

__all__ = ["Noise", "Unit", "gaussian_epsilon", "gaussian_sigma", "printed_sigma", "sampled_epsilon"]
