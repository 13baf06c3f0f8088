"""Bruna and Mallat's scattering transform of images, with two scales and eight angles. Nothing in it is learned.

With Morlet wavelets ψ and a Gaussian window φ, an image x gives 81 maps at a quarter of its size:

    x∗φ,    |x∗ψ|∗φ for 16 wavelets,    ||x∗ψ|∗ψ'|∗φ for a fine ψ and a coarse ψ'

The images lie on the last axis here, so that each window and each inverse Fourier transform is one matrix product.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedpact.arrays import Floats

_ANGLES = 8
_WIDTH = 0.8  # of the finest wavelet, in pixels
_VALUES_AT_ONCE = 24_000  # pixels of one batch: few enough for its 64 second-order maps to stay in the cache


def scattering(images: Tensor) -> Tensor:
    """From (images, channels, height, width) to (images, 81·channels, height/4, width/4)."""
    count, channels, height, width = images.shape
    rows, columns = _padded(height), _padded(width)
    pads = [(extra + odd) // 2 for extra in (columns - width, rows - height) for odd in (0, 1)]
    planes = functional.pad(images.float(), pads, mode="reflect").flatten(0, 1)
    maps = [
        _maps(part.permute(1, 2, 0).contiguous()) for part in planes.split(max(1, _VALUES_AT_ONCE // (rows * columns)))
    ]
    return torch.cat(maps).unflatten(0, (count, channels)).flatten(1, 2)


def images_at_once(channels: int, height: int, width: int) -> int:
    """How many such images `scattering` takes in one pass."""
    return max(1, _VALUES_AT_ONCE // (channels * _padded(height) * _padded(width)))


def _padded(side: int) -> int:
    return (side // 4 + 2) * 4


def normalised(maps: Tensor) -> Tensor:
    """In groups of three maps, each image by itself, as Tramèr and Boneh do."""
    return functional.group_norm(maps, maps.shape[1] // 3)


def _maps(planes: Tensor) -> Tensor:
    """From (rows, columns, planes) to (planes, 81, rows/4 − 2, columns/4 − 2)."""
    count, spectrum = planes.shape[2], _spectrum(planes)
    fine = _wavelet_moduli(spectrum, 0)
    coarse = _wavelet_moduli(spectrum, 1)
    second = _averaged(_wavelet_moduli(_spectrum(fine), 1), 1).unflatten(2, (_ANGLES, _ANGLES, count))
    parts = [_averaged(planes, 0), _averaged(fine, 0), _averaged(coarse, 1), second.transpose(2, 3).flatten(2)]
    return torch.cat(parts, dim=2).unflatten(2, (-1, count)).permute(3, 2, 0, 1)


def _spectrum(planes: Tensor) -> Tensor:
    """The Fourier transform, as (rows, real or imaginary, columns, planes)."""
    rows, columns, count = planes.shape
    half = _fourier(rows, -1)[:, :rows].unflatten(0, (2, rows)).transpose(0, 1).flatten(0, 1) @ planes.flatten(1)
    return (_fourier(columns, -1) @ half.view(rows, 2 * columns, count)).view(rows, 2, columns, count)


def _wavelet_moduli(spectrum: Tensor, scale: int) -> Tensor:
    """|x∗ψ| at every 2^scale-th pixel, as (rows, columns, angles·planes)."""
    stride = 2**scale
    rows, columns = spectrum.shape[0] // stride, spectrum.shape[2] // stride
    filters = _wavelets(spectrum.shape[0], spectrum.shape[2], scale)
    if stride == 1:
        filtered = filters.view(rows, 2, columns, _ANGLES, 1) * spectrum[:, :, :, None]
    else:  # to keep every other pixel is to add up the four frequencies that then fall together
        aliases = spectrum.view(2, rows, 2, 2, columns, -1).permute(1, 2, 4, 0, 3, 5)
        filtered = torch.bmm(filters, aliases.reshape(len(filters), 4, -1))
    half = _fourier(columns, 1) @ filtered.view(rows, 2 * columns, -1)
    by_row = _fourier(rows, 1).unflatten(1, (2, rows)).transpose(1, 2).flatten(1)
    real, imaginary = (by_row @ half.view(2 * rows, -1)).view(2, rows, columns, -1)
    return real.square_().addcmul_(imaginary, imaginary).sqrt_()


def _averaged(planes: Tensor, scale: int) -> Tensor:
    """x∗φ at every fourth pixel of the image, without the rim, for planes that have every 2^scale-th."""
    rows, columns, count = planes.shape
    by_row = _window(rows, scale) @ planes.flatten(1)
    return _window(columns, scale) @ by_row.view(-1, columns, count)


@lru_cache(maxsize=16)
def _fourier(size: int, sign: int) -> Tensor:
    """The transform of real parts followed by imaginary ones. With the sign 1 it is the inverse."""
    angles = sign * 2 * math.pi * np.outer(np.arange(size), np.arange(size)) / size
    matrix = np.block([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]])
    return torch.from_numpy(matrix / (size if sign > 0 else 1)).float()


def _wrapped(size: int) -> Floats:
    """Each pixel's place, and its places in the two copies of the image on either side."""
    return np.add.outer(size * np.arange(-2.0, 3.0), np.arange(size))


@lru_cache(maxsize=16)
def _window(size: int, scale: int) -> Tensor:
    width = 2 * _WIDTH
    gaussian = np.exp(-(_wrapped(size * 2**scale) ** 2) / (2 * width**2)).sum(axis=0) / (width * math.sqrt(2 * math.pi))
    low_frequencies = np.fft.fftfreq(size, 1 / size).round().astype(int)
    taps = np.fft.ifft(np.fft.fft(gaussian).real[low_frequencies]).real
    centres = np.arange(0, size, 4 // 2**scale)[1:-1]
    return torch.from_numpy(taps[(centres[:, None] - np.arange(size)) % size]).float()


@lru_cache(maxsize=8)
def _wavelets(rows: int, columns: int, scale: int) -> Tensor:
    """Their spectra, which are real, as (twice the result's frequencies, angles, frequencies that fall together)."""
    width, frequency, slant, stride = _WIDTH * 2**scale, 0.75 * math.pi / 2**scale, 4 / _ANGLES, 2**scale
    down, across = _wrapped(rows)[:, None, :, None], _wrapped(columns)[None, :, None, :]
    spectra = []
    for angle in (_ANGLES // 2 - 1 - np.arange(_ANGLES)) * math.pi / _ANGLES:
        along, aside = down * np.cos(angle) + across * np.sin(angle), across * np.cos(angle) - down * np.sin(angle)
        envelope = np.exp(-(along**2 + (slant * aside) ** 2) / (2 * width**2)) * slant / (2 * math.pi * width**2)
        wave, envelope = (envelope * np.exp(1j * frequency * along)).sum(axis=(0, 1)), envelope.sum(axis=(0, 1))
        spectra.append(np.fft.fft2(wave - wave.sum() / envelope.sum() * envelope).real / stride**2)
    # Values this small change nothing, and a processor is slow on their products.
    split = torch.from_numpy(np.array(spectra).round(9)).float().view(_ANGLES, stride, rows // stride, stride, -1)
    return split.permute(2, 4, 0, 1, 3)[:, None].expand(-1, 2, -1, -1, -1, -1).reshape(-1, _ANGLES, stride**2)
