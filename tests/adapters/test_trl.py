import math
from collections import Counter

import numpy as np
import pytest
import torch

import syllabi as sy
from adapters import huggingface_toys as toys
from adapters.huggingface_toys import LEVELS, evaluating, levels_of, saving
from adapters.listening import Listener, example, from_catalogue, heard, rounds
from adapters.trl_toys import (
    GROUP,
    SIGNALS,
    Weighing,
    groups_of,
    grpo,
    prompts,
    selecting,
    starts_even,
)
from syllabi.adapters.recording import Recorder
from syllabi.runlog.records import read_runs
from syllabi.syllabuses.catalogue import SYLLABUSES

SCHEDULES = {
    "a generation a step": {},
    "a generation for four steps": {"steps_per_generation": 4, "num_iterations": 2},
    "two generations a step": {"steps_per_generation": 1},
    "out of step": {"steps_per_generation": 3, "ignore_data_skip": True},
}


def always(value):
    return lambda completions, **columns: [value] * len(completions)


def easy_only(level, **columns):
    return [float(each == "easy") for each in level]


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_each_whole_group_is_one_draw_and_gets_its_own_rewards(tmp_path, schedule):
    run = grpo(tmp_path, Listener(SIGNALS), args=SCHEDULES[schedule] | {"max_steps": 12})
    run.train()
    groups, feedback = groups_of(run.scored), heard(run.curriculum)
    assert [each["id"] for each in feedback] == list(range(run.curriculum.step))
    for (row, rewards, tokens), told in zip(groups, feedback, strict=True):
        rate = np.mean(rewards)
        assert (told["task"], told["cost"]) == (row // 10, tokens)
        assert told["reward"] == told["success"] == rate
        assert told["reward_variance"] == pytest.approx(rate * (1 - rate))
        assert told["abs_advantage"] == pytest.approx(2 * math.sqrt(rate * (1 - rate)), abs=1e-3)
    assert len({told["reward"] for told in feedback}) > 1
    uses = GROUP * run.args.num_iterations
    assert Counter(np.ravel(run.seen)) == Counter([row for row, _, _ in groups] * uses)


def test_rewards_are_weighted_and_unscored_completions_left_out(tmp_path):
    def skips_easy_and_first(level, **columns):
        return [None if each == "easy" or at % GROUP == 0 else 1 for at, each in enumerate(level)]

    run = grpo(
        tmp_path,
        Listener(SIGNALS),
        reward=skips_easy_and_first,
        more_rewards=[skips_easy_and_first],
        success=lambda reward: reward / 10,
        args={"reward_weights": [2, 0.5], "max_steps": 6},
    )
    run.train()
    tasks = [row // 10 for row, _, _ in groups_of(run.scored)]
    assert 0 in tasks
    told = [(f["task"], f["reward"], f["success"]) for f in heard(run.curriculum)]
    assert told == [(task, 2.5, 0.25) for task in tasks if task]


def test_a_task_that_is_never_scored_is_warned_of_and_gains_no_share(tmp_path):
    def skips_easy(level, completions, **columns):
        rewards = zip(level, starts_even(completions), strict=True)
        return [None if each == "easy" else reward for each, reward in rewards]

    args = {"max_steps": 10, "per_device_train_batch_size": 32, "logging_steps": 10}
    run = grpo(tmp_path, sy.Learnability(), reward=skips_easy, args=args)
    with pytest.warns(UserWarning, match="no completion.*on the task easy"):
        run.train()
    tasks = [row // 10 for row, _, _ in groups_of(run.scored)]
    assert run.state.log_history[0]["curriculum/skipped"] == tasks.count(0)
    assert run.curriculum.probs()[0] <= 1 / 3 + 1e-9


def test_an_infinite_reward_and_a_task_with_no_validation_score_are_skipped(tmp_path):
    def reward(level, **columns):
        spike = run.model.training and run.state.global_step == 1
        return [math.inf if spike else None if each == "hard" else 1 for each in level]

    args = evaluating(3, max_steps=3)
    syllabus = Listener(SIGNALS, ("success", "reward"))
    run = grpo(tmp_path, syllabus, reward=reward, args=args, eval_dataset=prompts(1))
    with pytest.warns(UserWarning, match="skipped"):
        run.train()
    assert {feedback["reward"] for feedback in heard(run.curriculum)} == {1}
    assert rounds(run.curriculum) == [[{"success": 1, "reward": 1}] * 2]


def test_when_every_rollout_fails_the_stage_holds_and_groups_stay_whole(tmp_path):
    syllabus = sy.Naive(until=sy.Running(sy.AtLeast("success", 0.5), window=2))
    run = grpo(tmp_path, syllabus, reward=always(0.0))
    run.train()
    assert levels_of(row for row, _, _ in groups_of(run.scored)) == {0}
    assert "success at least 0.5 (last score 0)" in run.curriculum.explain()
    run = grpo(tmp_path, syllabus, reward=always(1.0))
    run.train()
    assert [levels_of(rows) for rows in toys.steps_of(run.seen)] == [{0}, {1}, {2}, {2}]


@pytest.mark.parametrize("as_dict", [False, True])
def test_validation_is_scored_and_logged_by_task_and_is_not_training_feedback(tmp_path, as_dict):
    held_out, logs = prompts(1), toys.Logs()
    if as_dict:
        held_out = {level: held_out.select([index]) for index, level in enumerate(LEVELS)}
    run = grpo(
        tmp_path,
        Listener(("reward",), ("success", "rewards/judge/mean")),
        reward=easy_only,
        args=evaluating(max_steps=2, logging_steps=1),
        eval_dataset=held_out,
        callbacks=[logs],
    )
    run.train()
    assert rounds(run.curriculum) == [[{"success": x, "rewards/judge/mean": x} for x in (1, 0, 0)]]
    assert len(heard(run.curriculum)) == 4
    assert logs.values("eval_hard_reward") == [0]
    assert logs.values("eval_reward") == ([1, 0, 0] if as_dict else [pytest.approx(1 / 3)])
    assert len(logs.values("curriculum/prob/easy")) == len(logs.values("success")) == 2


@pytest.mark.parametrize(
    ("schedule", "every"), list(zip(SCHEDULES, [2, 4, 2, 3], strict=True)), ids=str
)
def test_a_resumed_run_trains_on_the_same_prompts_to_the_same_weights(tmp_path, schedule, every):
    def run(checkpoint=None):
        args = SCHEDULES[schedule] | evaluating(every, max_steps=3 * every) | saving(every)
        options = {"eval_dataset": prompts(1), "record": Recorder(tmp_path, every=1)}
        made = grpo(tmp_path, Listener(SIGNALS, ("reward",)), args=args, **options)
        made.train(resume_from_checkpoint=checkpoint)
        (record,) = read_runs(tmp_path)
        return made, (record.draws.tolist(), record.curves["compute"].tolist())

    whole, whole_record = run()
    resumed, resumed_record = run(str(tmp_path / f"checkpoint-{every}"))
    assert resumed.seen == whole.seen[2 * every :]
    assert resumed.curriculum.state_dict() == whole.curriculum.state_dict()
    assert torch.equal(toys.weights(resumed.model), toys.weights(whole.model))
    assert resumed_record == whole_record
    assert np.sum(whole_record[0]) == len(groups_of(whole.scored))


def test_a_run_that_ended_within_a_generation_takes_up_its_prompts_again(tmp_path):
    args = {"steps_per_generation": 4} | saving(2)
    stopped = grpo(tmp_path, Listener(SIGNALS), args=args | {"max_steps": 3})
    stopped.train()
    resumed = grpo(tmp_path, Listener(SIGNALS), args=args | {"max_steps": 6})
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-3"))
    before, after = ([row for row, _, _ in groups_of(run.scored)] for run in (stopped, resumed))
    assert after[:4] == before[4:]
    told = [(each["id"], each["task"]) for each in heard(resumed.curriculum)]
    assert told == list(enumerate(row // 10 for row in before + after[4:]))

    other = grpo(tmp_path, Listener(SIGNALS), args=args, train_dataset=prompts(9))
    with pytest.raises(sy.InputError, match="rows was 30 and is now 27"):
        other.train(resume_from_checkpoint=str(tmp_path / "checkpoint-3"))
    assert other.curriculum.step == 0


@pytest.mark.parametrize("name", SYLLABUSES)
def test_every_syllabus_trains_or_is_refused_at_once(tmp_path, name):
    syllabus = from_catalogue(name, LEVELS, sy.Scoring("success", "higher", gate=0.1))
    options = {"args": evaluating(1, max_steps=1), "eval_dataset": prompts(1)}
    if not set(syllabus.needs.training) <= set(SIGNALS):
        with pytest.raises(sy.InputError, match=r"GRPO supplies.*such as Learnability"):
            grpo(tmp_path, syllabus, **options)
        return
    run = grpo(tmp_path, syllabus, **options)
    run.train()
    assert len(groups_of(run.scored)) == 2
    assert run.curriculum.state_dict()["unheard"] == run.curriculum.state_dict()["open"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"success": "judges"}, "Did you mean 'judge'"),
        ({"success": 0.5}, "name of a reward function"),
        ({"reward": always(2.0)}, "from 0 to 1; got 2"),
        ({"args": {"num_iterations": 3} | saving(4)}, "save_steps a multiple of 3"),
        ({"args": {"dataloader_in_order": False}}, "dataloader_in_order"),
        ({"train_dataset": prompts().to_iterable_dataset()}, "not a stream"),
        ({"train_dataset": prompts().select(range(20))}, "No row has the task 'hard'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_honoured_is_refused_before_any_update(tmp_path, options, message):
    run = None
    with pytest.raises(sy.InputError, match=message):
        run = grpo(tmp_path, sy.Learnability(), **options)
        run.train()
    assert run is None or run.seen == []


def test_the_example_runs_and_resumes(tmp_path, capsys):
    main = example("trl_grpo").main
    options = ["--model", toys.saved_gpt(tmp_path / "model"), "--out", str(tmp_path / "out")]
    main([*options, "--steps", "1"])
    main([*options, "--steps", "2", "--resume"])
    assert "Mean spread runs from" in capsys.readouterr().out.splitlines()[-1]
    (record,) = read_runs(tmp_path / "out")
    assert (record.ending.step, record.draws.sum()) == (2, 4)


def test_the_example_of_a_selection_runs(tmp_path, capsys):
    options = ["--model", toys.saved_gpt(tmp_path / "model"), "--out", str(tmp_path / "out")]
    example("trl_selection").main([*options, "--steps", "1"])
    assert "Round 1 has all 40 rows" in capsys.readouterr().out.splitlines()[-1]


def test_the_examples_prompts_are_at_their_stated_levels():
    recipe = example("trl_grpo")
    for row in recipe.prompts(sy.Tasks.grid(num_terms=[0, 2], num_digits=[0, 1]), per_task=3):
        expression = row["prompt"][-1]["content"].split(": ")[1].removesuffix(" =")
        digits = [len(term) for term in expression.split()[::2]]
        assert digits == [row["level"]["num_digits"] + 1] * (row["level"]["num_terms"] + 2)
        replies = [[{"content": f"{expression} = {row['answer']}."}], [{"content": "Unsure"}]]
        assert recipe.correct(replies, [row["answer"]] * 2) == [1, 0]


@pytest.mark.slow
def test_the_example_steers_on_smollm2(tmp_path):
    example("trl_grpo").main(["--steps=4", f"--out={tmp_path}"])
    (record,) = read_runs(tmp_path)
    assert record.draws.sum() == 8
    assert record.curves["distance_from_uniform"][-1] > 0


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_each_generation_is_one_pick_with_its_weights_and_each_prompts_success(tmp_path, schedule):
    args = SCHEDULES[schedule] | {"max_steps": 12, "scale_rewards": "none"}
    run = selecting(tmp_path, Weighing(), args=args, record=Recorder(tmp_path))
    run.train()
    groups, size = groups_of(run.scored), run.args.generation_batch_size // GROUP
    twin, advantages = sy.Selection(30, Weighing(), seed=0), Counter()
    for at in range(0, len(groups), size):
        rows, rewards, _ = zip(*groups[at : at + size], strict=True)
        pick = twin.sample(size)
        assert pick.rows.tolist() == list(rows)
        twin.observe(pick, success=np.mean(rewards, axis=1))
    assert run.curriculum.state_dict() == twin.state_dict()
    for row, rewards, _ in groups:
        weighted = [(row, row % 3 * (reward - np.mean(rewards))) for reward in rewards]
        advantages.update(weighted * run.args.num_iterations)
    assert Counter(zip(np.ravel(run.seen), run.advantages, strict=True)) == advantages
    assert any(advantage for _, advantage in advantages)
    (record,) = read_runs(tmp_path)
    assert record.curves["compute"][-1] == sum(tokens for _, _, tokens in groups)


def test_prompts_that_teach_nothing_get_fewer_rollouts_and_all_return(tmp_path):
    def only_medium_is_mixed(level, **columns):
        return [{"easy": 1, "medium": at % 2, "hard": 0}[each] for at, each in enumerate(level)]

    args = {"max_steps": 22, "per_device_train_batch_size": 20, "logging_steps": 11}
    run = selecting(tmp_path, sy.AutoSelect(), reward=only_medium_is_mixed, args=args)
    run.train()
    later = [row for row, _, _ in groups_of(run.scored)][30:]
    assert np.mean([row // 10 == 1 for row in later]) > 0.65
    assert set(later) == set(range(30))
    assert list(run.curriculum.passed_over()) == ["rewarded alike on most attempts"]
    assert 1 / 3 <= run.state.log_history[1]["curriculum/share_of_rows"] < 0.6


REWARDS = {  # what half of the prompts always earn, and the two rewards of the rest
    "0 and 1": (0, 0, 1),
    "partial credit": (0.5, 0, 1),
    "small": (0.05, 0, 0.1),
    "tiny": (1e-6, 0, 3e-6),
    "large": (50, 0, 100),
    "negative": (-2, -3, -1),
}


@pytest.mark.parametrize(
    ("rule", "at_most"),
    [
        (sy.AutoSelect(), 0.2),
        (sy.InfoBatch(until=1), 0.4),
        (sy.LossProportional(), 0.2),
        (sy.LearnableLevels(), 0.4),
        (sy.Learnability(), 0.3),
    ],
    ids=lambda value: "" if isinstance(value, float) else type(value).__name__,
)
def test_dead_groups_fall_as_far_with_partial_credit_and_on_any_scale(tmp_path, rule, at_most):
    def dead_share(fixed, *others, success=None):
        def reward(prompts, **columns):
            return [fixed if int(x) < 10 else others[at % 2] for at, x in enumerate(prompts)]

        options = {
            "reward": reward,
            "success": success,
            "train_dataset": prompts().select(range(20)),
            "args": {
                "max_steps": 16,
                "per_device_train_batch_size": 20,
                "gradient_accumulation_steps": 1,
                "max_completion_length": 1,
            },
        }
        if isinstance(rule, sy.Selector):
            run = selecting(tmp_path, rule, **options)
        else:
            curriculum = sy.Curriculum(sy.Tasks.named(list(LEVELS)[:2]), rule, 0)
            run = grpo(tmp_path, None, curriculum=curriculum, task_of="level", **options)
        run.train()
        return np.mean([np.ptp(rewards) == 0 for _, rewards, _ in groups_of(run.scored)[40:]])

    kinds = REWARDS if rule == sy.AutoSelect() else ["0 and 1", "negative"]
    shares = {dead_share(*REWARDS[kind]) for kind in kinds}
    assert shares == {dead_share(*REWARDS["partial credit"], success="judge")}
    assert shares.pop() <= at_most  # a shuffle gives 0.5


def test_a_gate_on_success_is_refused_without_it(tmp_path):
    syllabus = sy.Naive(until=sy.Running(sy.AtLeast("success", 0.5)))
    with pytest.raises(sy.InputError, match="Say what counts as success"):
        grpo(tmp_path, syllabus, success=None)


def test_prompts_that_cannot_be_judged_are_left_out_of_their_pick(tmp_path):
    def skips_easy(level, **columns):
        return [None if each == "easy" else 1 for each in level]

    args = {"max_steps": 1, "per_device_train_batch_size": 60, "logging_steps": 1}
    run = selecting(tmp_path, Weighing(), reward=skips_easy, args=args)
    with pytest.warns(UserWarning, match="success=nan for row"):
        run.train()
    assert np.isnan(run.curriculum._state["loss"]).tolist() == [True] * 10 + [False] * 20
    assert run.state.log_history[0]["curriculum/skipped"] == 1


@pytest.mark.parametrize(("schedule", "every"), [("two generations a step", 2), ("out of step", 3)])
def test_a_resumed_selection_reaches_the_same_weights_and_record(tmp_path, schedule, every):
    def run(checkpoint=None):
        args = SCHEDULES[schedule] | evaluating(every, max_steps=3 * every) | saving(every)
        record = Recorder(tmp_path, scoring=sy.Scoring("success", "higher"), every=1)
        options = {"train_dataset": prompts(2), "eval_dataset": prompts(1), "record": record}
        made = selecting(tmp_path, sy.InfoBatch(), args=args, **options)
        made.train(resume_from_checkpoint=checkpoint)
        (record,) = read_runs(tmp_path)
        return made, [record.curves[name].tolist() for name in ("compute", "multi")]

    whole, whole_record = run()
    resumed, resumed_record = run(str(tmp_path / f"checkpoint-{every}"))
    assert resumed.seen == whole.seen[2 * every :]
    assert resumed.curriculum.state_dict() == whole.curriculum.state_dict()
    assert torch.equal(toys.weights(resumed.model), toys.weights(whole.model))
    np.testing.assert_equal(resumed_record, whole_record)
    assert whole_record[1][-1] == whole.state.log_history[-2]["eval_success"]


def test_a_pick_that_a_run_ended_within_is_taken_up_again_and_counted_once(tmp_path):
    def run(steps, checkpoint=None, **changes):
        args = {"steps_per_generation": 4, "max_steps": steps} | saving(2) | changes
        made = selecting(tmp_path, sy.AutoSelect(), args=args)
        made.train(resume_from_checkpoint=checkpoint and str(tmp_path / checkpoint))
        return made

    stopped, resumed = run(3), run(6, "checkpoint-3")
    before, after = ([row for row, _, _ in groups_of(each.scored)] for each in (stopped, resumed))
    assert after[:4] == before[4:]
    assert resumed.curriculum._state["visits"].sum() == len(set(before + after)) == 12
    with pytest.raises(sy.InputError, match="had 4 prompts a generation, and this one has 8"):
        run(6, "checkpoint-3", num_generations=2)


def test_a_shuffle_needs_no_success(tmp_path):
    run = selecting(tmp_path, sy.Shuffle(), success=None, train_dataset=prompts(2))
    run.train()
    assert len({row for row, _, _ in groups_of(run.scored)[:6]}) == 6


@pytest.mark.parametrize(
    ("selector", "options", "message"),
    [
        (sy.SelfPaced(), {"success": None}, "Say what counts as success"),
        (sy.SelectiveBackprop(), {}, "Use AutoSelect"),
        (sy.AutoSelect(), {"task_of": "level"}, "Remove task_of"),
        (sy.AutoSelect(), {"size": 29}, "is for 29 rows, and the dataset has 30"),
        (sy.AutoSelect(), {"args": {"steps_per_generation": 31}}, "larger than the data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_selection_that_cannot_be_honoured_is_refused(tmp_path, selector, options, message):
    with pytest.raises(sy.InputError, match=message):
        selecting(tmp_path, selector, **options).train()
