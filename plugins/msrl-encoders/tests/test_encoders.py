import numpy as np
import pytest
from mindspore import Tensor, nn

import msrl_core
from msrl_algos_ac.off_policy.algorithms import SACConfig
from msrl_algos_ac.off_policy.soft import SoftModel
from msrl_core.environment import DictSpace, Space, Spaces
from msrl_core.testing import tasks

ACTIONS, PICTURE, TABLE = (
    Space(2, np.float32, -1, 1),
    Space((9, 7, 3), np.uint8, discrete=False),
    Space((4, 3), np.float32),
)


def model(space, **settings):
    return SoftModel(
        {"config": SACConfig(hidden=(), **settings), "spaces": Spaces(space, ACTIONS), "engine": None, "seed": 0}
    )


def features(built, *leaves):
    return built.actor.encoder(built.prepare(tuple(map(Tensor, leaves)))).asnumpy()


def weights(network):
    return sum(weight.size for weight in network.trainable_params())


def test_the_impala_network_has_the_papers_size():
    convolutions = 3 * 16 * 9 + 16 * 32 * 9 + 32 * 32 * 9 + 4 * 9 * (16**2 + 2 * 32**2) + 5 * (16 + 2 * 32)
    built = model(Space((64, 64, 3), np.uint8, discrete=False), network="impala-cnn")
    assert weights(built.actor.encoder) == convolutions + (8 * 8 * 32 + 1) * 256
    assert features(built, np.zeros((2, 64, 64, 3), np.uint8)).shape == (2, 256)


def test_the_grid_network_sees_every_cell_and_the_vectors_beside_it():
    built = model(DictSpace({"grid": PICTURE, "speed": Space(2, np.float32)}), network="grid-cnn")
    grids = np.zeros((64, 63, 3), np.uint8)
    grids[np.arange(63), np.arange(63)] = 9
    result = features(built, grids.reshape(64, 9, 7, 3), np.ones((64, 2), np.float32))
    assert (result[:63] != result[63]).any(1).all() and (result[:, -2:] == 1).all()


def test_the_grid_network_reads_a_small_board_of_categories_as_planes_and_one_of_numbers_as_it_is():
    board = np.int32([[[-1, 0, 1], [1, 1, 0]]])
    built = model(Space((2, 3), np.int32, -1, 2), network="grid-cnn")
    np.testing.assert_array_equal(built.prepare((Tensor(board),))[0].asnumpy()[0], [board[0] == v for v in (-1, 0, 1)])
    assert features(built, board).shape == (1, 64)
    assert model(TABLE, network="grid-cnn").prepare.shapes == ((1, 4, 3),)


def test_a_residual_critic_takes_the_action_through_its_blocks():
    built = model(Space(5, np.float32), network={"type": "residual-mlp", "width": 8, "expansion": 2})
    block, norm = 2 * 8 + (8 + 1) * 16 + (16 + 1) * 8, 2 * 8
    assert weights(built.actor.encoder) == (5 + 1) * 8 + block + norm
    assert weights(built.critics.each[0]) == (5 + 2 + 1) * 8 + block + norm + 8 + 1


def test_attention_ignores_the_order_of_entities_and_any_padding():
    first, second, blank = [1000, 2, 3], [1004, -1, 0], [0, 0, 0]
    tables = np.float32([[first, second, blank, blank], [blank, second, blank, first], [first, first, blank, blank]])
    small, large = (model(Space((rows, 3), np.float32), network="entity-attention") for rows in (2, 4))
    for built, seen in ((small, tables[:1, :2].copy()), (large, tables[:2])):
        built.prepare.observers([seen])[0]()
        built.publish()
    assert large.prepare.moments[0].mean.tolist() == [1002, 0.5, 1.5]
    result = features(large, tables)
    np.testing.assert_allclose(result[:2], np.tile(features(small, tables[:1, :2]), (2, 1)), atol=1e-5)
    assert abs(result[2] - result[0]).max() > 0.1


class Own(nn.Cell):
    def __init__(self, space):
        super().__init__()

    def construct(self, picture):
        assert picture.shape[1:] == PICTURE.shape
        return picture.mean((1, 2))


def test_a_users_network_and_a_ready_made_one_each_get_their_own_form_of_a_picture():
    built, pictures = model(PICTURE, network=Own, critic_network="grid-cnn"), np.ones((2, 9, 7, 3), np.uint8)
    assert built.value((Tensor(pictures),), None).shape == (2,)


@pytest.mark.parametrize(
    ("space", "network", "reason"),
    [
        (TABLE, "impala-cnn", "needs an image"),
        (PICTURE, "entity-attention", r"shape \(entities, features\)"),
        (TABLE, {"type": "entity-attention", "heads": 3}, "multiple of its 3 heads"),
        (PICTURE, {"type": "grid-cnn", "filters": 16}, "list in brackets"),
        (TABLE, {"type": "residual-mlp", "width": 0}, "from 1 up"),
    ],
)
def test_what_does_not_fit_is_refused(space, network, reason):
    with pytest.raises(msrl_core.InputError, match=reason):
        model(space, network=network)


class Crowd(tasks.Match):
    """The cue is the colour of the one entity that is marked, in a random row among others."""

    observation_space = Space((5, 4), np.float32)

    def show(self, cue):
        rows = np.zeros((5, 4), np.float32)
        rows[np.arange(4), [cue, 0, 1, 2]], rows[0, 3] = 1, 1
        return self._generator.permutation(rows)


def test_attention_finds_the_marked_entity_on_the_cpu_engine(tmp_path):
    algorithm = {
        "type": "ppo",
        "network": {"type": "entity-attention", "width": 8},
        "share_encoder": True,
        "hidden": [],
    }
    algorithm |= {"rollout": 16, "epochs": 4, "learning_rate": 5e-3, "gamma": 0}
    run = msrl_core.train({"algorithm": algorithm, "env": Crowd, "steps": 6000, "eval.every": 0}, out=tmp_path)
    assert run.summary["engine"] == "cpu" and msrl_core.evaluate(run, {"env": Crowd}).mean_return == 4
