import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn

from msrl_core import InputError
from msrl_core.network import FullyConnectedLayers, FullyConnectedNet, GruNet


def ones(*shape):
    return Tensor(np.ones(shape, np.float32))


def children(network, kind):
    return [cell for _, cell in network.cells_and_names() if isinstance(cell, kind)]


@pytest.mark.parametrize("compute_type", [ms.float32, ms.float16])
def test_the_net_rectifies_its_hidden_layer_only(compute_type):
    net = FullyConnectedNet(2, 2, 1, compute_type)
    for parameter, value in zip(net.get_parameters(), ([[1, 2], [-3, 1]], [1, 0], [[-2, 100]], [0.5]), strict=True):
        parameter.asnumpy()[...] = value
    output = net(ones(1, 2))
    # The hidden layer is relu([4, -2]), and -2 * 4 + 0.5 stays negative.
    assert output.dtype == ms.float32
    assert output.asnumpy().tolist() == [[-7.5]]


def test_the_net_has_named_children_and_xavier_weights():
    ms.set_seed(0)
    net = FullyConnectedNet(40, 110, 2)
    assert list(net.name_cells()) == ["linear1", "linear2", "relu"]
    assert net(ones(2, 40)).shape == (2, 2)
    assert 0.19 < np.abs(net.linear1.weight.asnumpy()).max() <= 0.2  # sqrt(6 / (40 + 110))


@pytest.mark.parametrize(("options", "expected"), [({}, [6, 0]), ({"activation_fn": None}, [6, -6])])
def test_layers_apply_their_activation(options, expected):
    layers = FullyConnectedLayers([2, 3, 1], weight_init="ones", **options)
    assert layers(Tensor([[1.0, 1.0], [-1.0, -1.0]])).asnumpy().ravel().tolist() == expected


def test_the_last_layer_is_activated_too():
    layers = FullyConnectedLayers([4, 10, 2], weight_init="zeros", bias_init=-1.0)
    np.testing.assert_array_equal(layers(ones(3, 2, 4)).asnumpy(), np.zeros((3, 2, 2)))


def test_each_layer_gets_its_dropout():
    layers = FullyConnectedLayers([10, 20, 30], [0.5, 0.3])
    assert [dense.weight.shape for dense in children(layers, nn.Dense)] == [(20, 10), (30, 20)]
    assert len(children(layers, nn.Dropout)) == 2


def test_a_rate_is_the_share_that_is_dropped_in_training():
    ms.set_seed(0)
    layers = FullyConnectedLayers([1, 1, 10_000], [0, 0.2], weight_init="ones")
    assert layers(ones(1, 1)).asnumpy().all()
    assert (layers.set_train()(ones(1, 1)).asnumpy() == 0).mean() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    ("sizes", "rates", "message"),
    [([4, 2], None, "at least 3"), ([4, 3, 2], [0.5], "2 rates"), ([4, 3, 2], [0.5, 1], r"in \[0, 1\)")],
)
def test_layers_refuse_wrong_lists(sizes, rates, message):
    with pytest.raises(InputError, match=message):
        FullyConnectedLayers(sizes, rates)


def test_the_gru_starts_from_weight_init_and_follows_its_equations():
    x_out, h_out = GruNet(1, 1, weight_init="ones")(Tensor([[[1.0]], [[0.0]]]), Tensor([[[0.0]]]))
    # Both gates are g = sigmoid(x + h), and the next h is (1 - g) tanh(x + g h) + g h.
    # Step 1: 0.26894 * 0.76159. Step 2, with g = 0.55103: 0.44897 * 0.11239 + 0.11286.
    np.testing.assert_allclose(x_out.asnumpy().ravel(), [0.20482, 0.16332], atol=2e-4)
    np.testing.assert_array_equal(h_out.asnumpy(), x_out.asnumpy()[-1:])


@pytest.mark.parametrize(
    ("options", "x_in", "h", "x_out"),
    [
        ({"weight_init": 2}, (3, 5, 10), (1, 5, 16), (3, 5, 16)),
        ({"batch_first": True, "has_bias": False}, (5, 3, 10), (1, 5, 16), (5, 3, 16)),
        ({"num_layers": 2, "bidirectional": True, "dropout": 0.5}, (3, 5, 10), (4, 5, 16), (3, 5, 32)),
    ],
)
def test_gru_shapes(options, x_in, h, x_out):
    assert [output.shape for output in GruNet(10, 16, **options)(ones(*x_in), ones(*h))] == [x_out, h]


def test_the_gru_refuses_to_drop_everything():
    with pytest.raises(InputError, match="dropout is 1"):
        GruNet(2, 2, dropout=1)
