"""A script with a known truth. `ours` wins at most rates, and loses when both arms are tuned."""

import argparse
import math
import random
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("arm")
for name, kind in {"rate": float, "steps": int, "seed": int, "out": Path, "warm": int}.items():
    parser.add_argument(f"--{name}", type=kind)
args = parser.parse_args()

with Path("launches.txt").open("a") as launches:
    print(args.arm, args.steps, args.rate, args.warm, args.seed, file=launches)
while Path(f"hold-{args.arm}-{args.steps}-{args.rate}-{args.seed}").exists():
    Path("holding").touch()
    time.sleep(0.02)
if args.rate >= 100:
    sys.exit("out of range")
off = abs(math.log10(args.rate) + 1)
speed = 2 / (1 + 4 * off) if args.arm == "baseline" else 1 / (1 + 0.1 * off)
speed /= 1 + abs((args.warm or 2) - 2)
noise = 1 + 0.01 * random.Random(f"{args.arm}{args.seed}").gauss(0, 1)
with (args.out / "metrics.csv").open("x") as log:
    print("step,val_loss,test_accuracy,lucky", file=log)
    for step in range(args.steps // 5, args.steps + 1, args.steps // 5):
        loss = math.nan if args.rate == 10 else noise / math.sqrt(speed * step)
        test = 1 - loss if step == args.steps else ""
        print(step, loss, test, args.rate, sep=",", file=log)
