"""Precision, variational learners and the allocator, as a study meets them."""

import os
import platform
import subprocess
import sys

import pytest

from studies import TOY, write_study
from syllabi import InputError
from syllabi.study.config.plan import Plan
from syllabi.study.config.study_file import load_study


def test_bf16_reaches_the_student(tmp_path):
    assert load_study("quickstart", ["training.precision=bf16"]).source.precision == "bf16"
    own = str(write_study(tmp_path, f"student = '{TOY}:Toy'"))
    assert load_study(own, ["training.precision=fp32"]).source.options == {}
    assert load_study(own, ["training.precision=bf16"]).source.options == {"precision": "bf16"}


def test_a_complexity_signal_asks_for_a_variational_learner():
    bandit = "syllabuses=[{name='exp3s', signal='variational-complexity-gain'}]"
    study = load_study("quickstart", [bandit])
    with pytest.raises(InputError, match=r"Set learner\.variational = true"):
        Plan(study)


FREEING = """
import psutil
from syllabi.study.workers import machine

held = lambda: psutil.Process().memory_info().rss - first > 2**26
first = psutil.Process().memory_info().rss
machine.keep_freed_memory()
buffer = bytearray(b"x") * 2**27
del buffer
print(held())
machine.release_freed_memory()
print(held())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc alone")
@pytest.mark.parametrize(("tuned", "kept"), [({}, True), ({"MALLOC_TRIM_THRESHOLD_": "0"}, False)])
def test_freed_memory_is_kept_until_released_unless_the_user_has_tuned_malloc(tuned, kept):
    printed = subprocess.check_output([sys.executable, "-c", FREEING], env=os.environ | tuned)
    assert printed.decode().split() == [str(kept), "False"]
