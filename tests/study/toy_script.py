"""A training script that knows nothing of syllabi. One arm learns faster than the others."""

import argparse
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("arm")
parser.add_argument("--seed", type=int)
parser.add_argument("--out", type=Path)
parser.add_argument("--fault", help="what goes wrong, in seed 1 of the arm `fast`")
parser.add_argument("--until", type=Path, help="a file that puts the fault right")
parser.add_argument("--note", default="")
args = parser.parse_args()

print("training", args.arm, args.seed, args.note)
fault = (args.arm, args.seed) == ("fast", 1) and args.fault
fault = fault if not (args.until and args.until.exists()) else None
rate = (0.9 if args.arm == "fast" else 0.97) - 0.01 * random.Random(
    f"{args.arm}{args.seed}"
).random()
with (args.out / "metrics.csv").open("x") as log:
    print("step,val_loss,accuracy", file=log)
    for step in range(60):
        loss = "nan" if fault == "diverge" and step > 5 else rate**step
        print(step * 10, loss, 1 - rate**step, sep=",", file=log, flush=True)
        if step == 5 and fault == "raise":
            print("\n".join(f"line {n}" for n in range(500)))
            raise MemoryError("the script's own words")
        if step == 5 and fault == "early":
            sys.exit()
        if step == 5 and fault in ("graceful", "orphan"):
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # as Lightning does
            print("pid", os.getpid())
            while fault == "graceful" or not Path("released").exists():
                time.sleep(0.02)
            args.out.mkdir(exist_ok=True)
            (args.out / "metrics.csv").write_text("step,val_loss\n0,99\n")
            sys.exit()
        if step == 5 and fault == "hang":
            # A child that ignores SIGTERM, in a session of its own, whose parent is gone.
            shell = "trap '' TERM; sleep 900 & echo $!"
            with subprocess.Popen(["sh", "-c", shell], start_new_session=True, stdout=-1) as parent:
                print("pids", os.getpid(), int(parent.stdout.readline()))
            time.sleep(900)
if fault == "large":
    (args.out / "model").mkdir()
    (args.out / "model" / "weights.bin").write_bytes(random.Random(0).randbytes(2**20) * 17)
