"""Priors that have seen no kernel of a family. A recording is named FAMILY.KERNEL-DEVICE."""

from pathlib import Path

import numpy as np

from autotune.formats.csv import read_recording
from autotune.prior import trees
from autotune.prior.training import train

TRAINING = Path(__file__).parents[1] / "studies" / "rewrites"
FOLDS = 5


def family(name):
    return name.split(".")[0]


def fold_of(name, seed):
    """Each seed deals the families into folds anew."""
    families = sorted({family(path.name) for path in TRAINING.glob("*.csv.gz")})
    dealt = list(np.random.default_rng(seed).permutation(families))
    return dealt.index(family(name)) % FOLDS if family(name) in dealt else 0


def fold_models(fold, seed, folder):
    """They are trained once, and kept in the folder."""
    if not (file := folder / f"{seed}-{fold}.npz").exists():
        others = [path for path in sorted(TRAINING.rglob("*.csv.gz")) if fold_of(path.name, seed) != fold]
        folder.mkdir(parents=True, exist_ok=True)
        trees.save(train(map(read_recording, others), seed), file)
    return trees.load(file)


def models_without(name, seed, folder):
    return fold_models(fold_of(name, seed), seed, folder)
