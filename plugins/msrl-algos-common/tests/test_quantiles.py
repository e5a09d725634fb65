import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor

from msrl_algos_common.quantiles import quantile_huber_loss


def test_the_level_belongs_to_the_prediction():
    predicted, target = Tensor([[0.0, 1.0]]), Tensor([[3.0, 0.5, -1.0]])
    # At level 1/4 the errors are 3, 0.5 and -1; at level 3/4 they are 2, -0.5 and -2.
    pairs = 0.25 * 2.5 + 0.25 * 0.125 + 0.75 * 0.5 + 0.75 * 1.5 + 0.25 * 0.125 + 0.25 * 1.5
    assert quantile_huber_loss(predicted, target).asnumpy() == pytest.approx([pairs / 6])


def obvious_loss(predicted, target, kappa):
    errors = target[:, None, :] - predicted[:, :, None]
    levels = (np.arange(predicted.shape[1])[:, None] + 0.5) / predicted.shape[1]
    huber = np.where(abs(errors) < kappa, errors**2 / 2, kappa * (abs(errors) - kappa / 2))
    return (abs(levels - (errors < 0)) * huber).mean((1, 2))


@pytest.mark.parametrize(("count", "targets", "kappa"), [(5, 7, 1.0), (1, 1, 1.0), (4, 2, 0.3)])
def test_the_loss_and_its_gradient_match_the_formula(count, targets, kappa):
    generator = np.random.default_rng(0)
    predicted, target = generator.normal(size=(3, count)), generator.normal(size=(3, targets))
    both = ms.value_and_grad(lambda *pair: quantile_huber_loss(*pair, kappa), (0, 1))
    loss, (gradient, of_target) = both(Tensor(predicted, ms.float32), Tensor(target, ms.float32))
    above, below = (
        [obvious_loss(predicted + h * unit, target, kappa) for unit in np.eye(count)] for h in (1e-6, -1e-6)
    )
    np.testing.assert_allclose(loss.asnumpy(), obvious_loss(predicted, target, kappa), rtol=1e-5)
    np.testing.assert_allclose(gradient.asnumpy(), np.subtract(above, below).T / 2e-6, atol=1e-6)
    assert not of_target.asnumpy().any()
