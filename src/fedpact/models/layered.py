"""Old names, until their users have moved."""

from fedpact.models.convolution import ConvolutionLearner as ConvolutionLearner
from fedpact.models.dense import DenseLearner as DenseLearner
