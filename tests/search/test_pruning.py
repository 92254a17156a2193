import torch

from engine.search.pruning import MARGIN, Pruning, Trail


def kept(trails, offers, beam=5, ended=()):
    """Each row offers one (token, total score), at the tenth step."""
    tokens, scores = (torch.tensor(each)[:, None] for each in zip(*offers, strict=True))
    done = torch.tensor([row in ended for row in range(len(trails))])
    return Pruning(9, tuple(Trail(*each) for each in trails)).choose(beam, tokens, scores, scores / 10, done)[
        0
    ]


def test_a_beam_far_behind_is_dropped_and_no_more_are_kept_than_asked_for():
    trails, offers = (
        [((row,), (0.0,)) for row in range(3)],
        [(7, -1 - MARGIN / 2), (7, -1.0), (7, -1.1 - MARGIN)],
    )
    assert kept(trails, offers) == [1, 0]
    assert kept(trails, offers, beam=1) == [1]


def test_of_two_beams_that_have_come_to_agree_only_the_better_is_kept():
    trails, offers = [((1, 5, 6), (0.0,) * 3), ((2, 5, 6), (0.0,) * 3)], [(7, -1.5), (7, -1.0)]
    assert kept(trails, offers) == [1]
    assert kept(trails, offers, ended=[0]) == [1, 0]


def test_beams_out_of_step_are_compared_where_they_wrote_the_same():
    """The second left out a comma, so it is a token ahead, and has already paid for a hard one."""
    behind, offers = ((9, 5, 6), (-1.0, -1.0, -1.0)), [(7, -1.0), (8, -2.0)]
    assert kept([behind, ((5, 6, 7), (-0.5, -0.5, -0.5))], offers) == [1]
    assert kept([behind, ((5, 6, 7), (-1.5, -1.5, -1.5))], offers) == [0]


def test_a_word_said_again_is_not_taken_for_a_beam_that_lags():
    assert kept([((4, 4, 4), (0.0,) * 3)] * 2, [(4, -1.0), (5, -1.5)]) == [0, 1]
