"""`python -m autotune.device.rerun JOB` launches one configuration once, for a profiler that wraps a whole program."""

import pickle
import sys
from pathlib import Path

from autotune.device.session import Session


def rerun(job: Path) -> None:
    setup, plan, timeout_s = pickle.loads(job.read_bytes())
    session = Session(setup)
    rig = session.rig(plan, timeout_s)
    rig.restore()
    rig.warm_or_sweep()
    rig.run()


if __name__ == "__main__":
    rerun(Path(sys.argv[1]))
