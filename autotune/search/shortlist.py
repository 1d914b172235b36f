"""The configurations that a prior likes best, found without asking it about all of a large space."""

import numpy as np

from autotune.search import Prior
from autotune.search.history import RANDOM_ROWS, Floats, Untried
from autotune.space.candidates import Candidates, Rows

LENGTH = 1000
PARENTS = 40
GENERATIONS = 3


class Shortlist:
    def __init__(self, prior: Prior, candidates: Candidates, rng: np.random.Generator) -> None:
        self._prior, self._known = prior, dict[bytes, float]()
        everything = Untried(candidates, rng)
        self.rows = self._best(everything.sample(RANDOM_ROWS))
        for _ in range(GENERATIONS if candidates.count > RANDOM_ROWS else 0):
            self.rows = self._best(
                everything.among(np.concatenate([self.rows, everything.mutants(self.rows[:PARENTS])]))
            )

    def __call__(self, rows: Rows) -> Floats:
        """What the prior expects. It is asked once about each configuration."""
        keys = [row.tobytes() for row in rows.astype(np.int32)]
        if new := [at for at, key in enumerate(keys) if key not in self._known]:
            self._known.update(zip((keys[at] for at in new), self._prior(rows[new]).tolist(), strict=True))
        return np.array([self._known[key] for key in keys])

    def _best(self, rows: Rows) -> Rows:
        return rows[np.argsort(-self(rows), kind="stable")[:LENGTH]]
