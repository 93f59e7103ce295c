"""A user's training script. Stored folders hold a digest of this code: never edit it."""

import os
import sys
import time
from pathlib import Path

arm, seed, out = sys.argv[1:]
rate = {"shuffle": 0.9, "curriculum": 0.8}[arm] + int(seed) / 100
with Path(out, "metrics.csv").open("w") as log:
    print("step,eval_loss", file=log)
    for step in range(12):
        print(10 * step, round(rate**step, 6), sep=",", file=log, flush=True)
        time.sleep(10 * float(os.environ.get("PRACTICE_PAUSE", 0)))
