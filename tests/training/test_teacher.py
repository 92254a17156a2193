from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from engine import InputError, Recognizer
from engine.audio import SAMPLE_RATE
from engine.models.speech_model import Encoding
from engine.training.clips import ClipStore
from engine.training.examples import Renderer
from engine.training.imitation import Imitation
from engine.training.job import train
from engine.training.sampler import Example
from engine.training.teacher import TeacherFrames, record_teacher

pytestmark = pytest.mark.usefixtures("miniature")


class Meter:
    """A teacher at 50 Hz whose channels are the level of the sound, and that plus the frame's place."""

    device, inference = torch.device("cpu"), staticmethod(torch.inference_mode)

    def encode(self, waveforms):
        levels = waveforms[0].unfold(0, 320, 320).mean(-1)
        frames = torch.stack([levels, levels + torch.arange(len(levels)) / 100], -1)
        return Encoding(frames[None], *torch.tensor([[len(levels)]] * 2))


def taught(folder, *clips):
    store = ClipStore(folder / "train.pcm")
    store.clips += [store.write(np.asarray(clip, np.float32)) for clip in clips]
    assert TeacherFrames.open(store) is None
    record_teacher(Meter(), store, lambda: None)
    return store, TeacherFrames.open(store)


def test_frames_are_standardised_and_lose_their_place(tmp_path):
    levels = np.random.default_rng(0).uniform(-1, 1, (1000, 25))
    _, teacher = taught(tmp_path, *levels.repeat(640, axis=1))
    frames = np.stack([teacher.read(clip) for clip in range(len(levels))])
    assert frames.mean((0, 1)) == pytest.approx(0, abs=1e-3)
    assert frames.std((0, 1)) == pytest.approx(1, abs=1e-3)
    assert np.abs(frames[..., 0] - frames[..., 1]).max() < 0.02
    assert np.corrcoef(frames[..., 0].ravel(), levels.ravel())[0, 1] > 0.99


def test_clips_of_any_length_keep_their_frames(tmp_path):
    sizes = [1700, 31 * SAMPLE_RATE + 5, 640]
    _, teacher = taught(tmp_path, *(np.full(size, 0.1 * place) for place, size in enumerate(sizes, 1)))
    assert [len(teacher.read(clip)) for clip in range(3)] == [3, 776, 1]


def test_targets_follow_joined_clips_and_their_pauses(tmp_path):
    store, teacher = taught(tmp_path, np.full(6400, 0.5), np.full(3200, -0.5))
    example = Example(clips=[1, 0], pauses_s=[0.2, 0.08, 0], speed=1.0, duration_s=0.88)
    (targets,) = Renderer(store, teacher=teacher).render([example], np.random.default_rng(0)).targets
    assert np.sign(targets[:, 0]).tolist() == [0] * 5 + [-1] * 5 + [0] * 2 + [1] * 10
    (faster,) = (
        Renderer(store, teacher=teacher)
        .render([replace(example, speed=2.0)], np.random.default_rng(0))
        .targets
    )
    assert faster.tolist() == targets[::2].tolist()


def test_the_loss_centres_targets_and_ignores_pauses_and_padding():
    imitation = Imitation(1, 1)
    imitation.projection = torch.nn.Identity()
    targets = np.array([7, 0, 0, 1, 1, 3, 3, 7], np.float32)[:, None]
    frames = torch.tensor([9.0, 9, 1, 1, 3, 5, 9, 9])[None, :, None]
    assert imitation(Encoding(frames, *torch.tensor([[6], [6]])), [targets]) == (5 - 3) ** 2


def test_a_taught_run_learns_to_imitate_and_resumes_exactly(options, monkeypatch):
    errors, forward = [], Imitation.forward

    def watched(self, encoding, targets):
        loss = forward(self, encoding, targets)
        errors.append(loss.item() / encoding.lengths.sum().item())
        return loss

    monkeypatch.setattr(Imitation, "forward", watched)
    unbroken = options(teacher="zipformer-digits", max_updates=30, join_s=0.0, masking=0.0, perturb=False)
    train(unbroken)
    assert np.mean(errors[-5:]) < 0.7 * np.mean(errors[:5])

    broken, start = replace(unbroken, out=unbroken.out + "-broken"), len(errors)
    assert train(broken, lambda: len(errors) > start + 10).state == "stopped"
    assert train(broken).state == "finished"
    first, second = (torch.load(Path(run.out) / "pretrained.pt")["model"] for run in (unbroken, broken))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert Recognizer.load(broken.out, "cpu").model.width == 32


def test_an_unknown_teacher_is_refused_before_any_audio_is_decoded(options, tmp_path):
    with pytest.raises(InputError, match="nobody"):
        train(run := options(teacher=str(tmp_path / "nobody")))
    assert not list(Path(run.out).rglob("*.pcm"))


def test_imitation_needs_a_teacher(options):
    with pytest.raises(InputError, match="applies only with"):
        options(imitation=2.0)
