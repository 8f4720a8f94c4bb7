"""The growth classifier on seeded series, and the findings that rest on it."""

import random

import pytest

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.model.facts import Facts
from ncclcheck.model.job import Job, JobGpu, Series, Watch
from ncclcheck.rules.memory.growth.trend import classify

GIB = 1 << 30
SECONDS = list(range(120))
VOCABULARY = 151_936
LOGITS = 32_768 * VOCABULARY * 4
SHAPES = {
    "flat": ("plateau", lambda t: 40),
    "warm-up": ("plateau", lambda t: 10 + min(t, 30)),
    "one early step": ("plateau", lambda t: 20 + 20 * (t > 15)),
    "one spike": ("plateau", lambda t: 20 + 30 * (t == 100)),
    "sleep and wake": ("plateau", lambda t: 20 + 40 * (t % 25 >= 12)),
    "sawtooth": ("plateau", lambda t: 20 + t % 17),
    "steady": ("steady", lambda t: 20 + t / 10),
    "steady after a warm-up": ("steady", lambda t: 5 + min(t, 10) + t / 10),
    "slow": ("steady", lambda t: 20 + t / 100),
    "steps": ("steps", lambda t: 10 + 18.6 * (t // 35)),
    "steps in two parts": ("steps", lambda t: 10 + 5 * (t // 25) + 5 * ((t + 1) // 25)),
    "steps under a cycle": ("steps", lambda t: 10 + 8 * (t // 20) + 6 * (5 < t % 20 < 12)),
}


def readings(shape, seed=0, noise=0.0):
    draw = random.Random(seed)
    return [int((shape(t) + draw.gauss(0, noise)) * GIB) for t in SECONDS]


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("noise", [0, 0.02, 0.06])
def test_shapes_are_told_apart_under_noise(name, noise):
    pattern, shape = SHAPES[name]
    assert {classify(SECONDS, readings(shape, seed, noise)).pattern for seed in range(25)} == {pattern}


@pytest.mark.parametrize("noise", [0.1, 1, 5])
def test_noise_alone_is_no_growth(noise):
    assert {classify(SECONDS, readings(lambda t: 40, seed, noise)).pattern for seed in range(200)} == {"plateau"}


def test_rates_and_step_sizes():
    assert classify(SECONDS, readings(SHAPES["steady"][1], noise=0.02)).rate == pytest.approx(GIB / 10, rel=0.05)
    trend = classify(SECONDS, readings(SHAPES["steps"][1], noise=0.02))
    assert [step.seconds for step in trend.steps] == [35, 70, 105]
    assert (trend.step_size, trend.rate) == pytest.approx((18.6 * GIB, 18.6 * GIB / 35), rel=0.02)


def test_a_few_samples_show_nothing():
    assert classify([0, 1, 2], [GIB, 9 * GIB, 20 * GIB]).pattern == "too-short"


def findings(*shapes, total=80, sides=None, **watch):
    series = [
        Series(name=f"rank {n}", gpu=n, pid=70 + n, side=side, rank=n, seconds=SECONDS, used_bytes=readings(shape))
        for n, (shape, side) in enumerate(zip(shapes, sides or ["trainer"] * len(shapes), strict=True))
    ]
    gpus = [JobGpu(index=each.gpu, total_bytes=total * GIB, used_bytes=each.used_bytes[-1]) for each in series]
    return {each.id: each for each in judge(Facts(job=Job(gpus=gpus, watch=Watch(series=series, **watch))))}


def level(gib):
    return lambda t: gib


def logits_steps(t):
    return 12 + LOGITS / GIB * (t // 35)


def test_uneven_ranks_that_grow_by_a_logits_tensor():
    found = findings(level(14), logits_steps, level(13), vocab_size=VOCABULARY, batch_tokens=[32_768, 40_960])
    assert found["memory-growing"].ranks == found["memory-uneven"].ranks == [1]
    assert "logits in float32: 32,768 tokens" in found["memory-growing"].cause
    assert "less than another step" in found["memory-growing"].cause


@pytest.mark.parametrize("watch", [{}, {"vocab_size": VOCABULARY, "batch_tokens": [1024]}])
def test_logits_are_not_blamed_without_a_model_or_with_too_small_a_batch(watch):
    assert "logits" not in findings(logits_steps, **watch)["memory-growing"].cause


def test_when_the_gpu_fills():
    assert "GPU 0 fills in about 8 min" in findings(SHAPES["steady"][1])["memory-growing"].cause


def test_one_late_step_is_only_a_note():
    assert findings(lambda t: 20 + 20 * (t > 100))["memory-growing"].severity == "note"


def test_a_server_is_not_compared_with_a_trainer():
    assert findings(level(72), level(30), level(31), sides=["server", "trainer", "trainer"]) == {}
