"""A user's script: python compare_mine.py STEPS SEEDS."""

import sys

from mine import HighLoss, InTurn, Practice

import syllabi as sy

steps, seeds = map(int, sys.argv[1:])
syllabuses = {
    "high-loss": HighLoss(floor=0.1),
    "in-turn": InTurn(stay=7),
    "gated": sy.Gated(sy.AtLeast("accuracy", 0.6) | sy.AfterSteps(25), 0.2, mix="earlier"),
    "auto": sy.Auto("loss", "lower", goal="all"),
}
sy.compare(Practice, syllabuses, seeds=seeds, steps=steps, eval_every=20, out="study", workers=1)
