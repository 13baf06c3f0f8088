"""A sum of clipped gradients, by the learner and by a loop over the examples."""

import torch
from torch.nn import functional

from fedpact.models.learner import Batch


def clipped(path, features, labels, clip):
    total = torch.zeros(1, path.size, device=features.device)
    with path.training(0):
        path.add_gradients(
            total, path.initial()[None], Batch(features[None], labels[None], total.new_ones(1, len(labels))), clip
        )
    return total[0]


def clipped_by_a_loop(module, features, labels, clip, **inputs):
    trainable, total = [p for p in module.parameters() if p.requires_grad], 0
    for row, label in enumerate(labels):
        outputs = module(features[row : row + 1], **{key: value[row : row + 1] for key, value in inputs.items()})
        loss = functional.cross_entropy(getattr(outputs, "logits", outputs), label[None])
        gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss, trainable, materialize_grads=True)])
        total = total + gradient * min(1, clip / gradient.norm())
    return total
