import pytest
import torch

from opt_prep import SoftSelection

VARIANTS = [{}, {"dykstra": True}, {"transport": "ot"}, {"transport": "sot"}]
each_variant = pytest.mark.parametrize("variant", VARIANTS, ids=str)


def vectors(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def mask(lengths, width):
    return torch.arange(width) < torch.tensor(lengths)[:, None]


@each_variant
@pytest.mark.parametrize("training", [False, True])
def test_gradients_pass_gradcheck(variant, training):
    layer = SoftSelection(eps=0.9, reg=0.2, iters=4, **variant).train(training)
    source, target = vectors(2, 4, 3).requires_grad_(), vectors(2, 3, 3, seed=1).requires_grad_()

    def weights(source, target):
        torch.manual_seed(0)
        return tuple(layer(source, target, mask([4, 2], 4), mask([2, 3], 3)))

    assert torch.autograd.gradcheck(weights, (source, target))


@each_variant
def test_padding_and_other_pairs_change_nothing(variant):
    layer = SoftSelection(eps=0.8, reg=0.1, **variant).eval()
    rows, columns = [7, 2, 1, 4], [3, 6, 1, 4]
    source = vectors(4, 9, 5).masked_fill(~mask(rows, 9)[..., None], torch.nan).requires_grad_()
    target = vectors(4, 6, 5, seed=1)
    together = layer(source, target, mask(rows, 9), mask(columns, 6))
    (gradient,) = torch.autograd.grad(together.source.square().sum() + together.target.square().sum(), source)
    for pair, (m, n) in enumerate(zip(rows, columns, strict=True)):
        alone = layer(source[pair : pair + 1, :m], target[pair : pair + 1, :n])
        torch.testing.assert_close(together.plan[pair, :m, :n], alone.plan[0])
        torch.testing.assert_close(together.source[pair, :m], alone.source[0])
        torch.testing.assert_close(together.target[pair, :n], alone.target[0])
        (expected,) = torch.autograd.grad(alone.source.square().sum() + alone.target.square().sum(), source)
        torch.testing.assert_close(gradient[pair], expected[pair])
        assert together.source[pair, m:].sum() == together.plan[pair, :, n:].sum() == 0


@each_variant
def test_an_empty_document_gives_finite_weights_and_gradients(variant):
    source, target = vectors(1, 3, 4).float().requires_grad_(), vectors(1, 2, 4).float()
    weights = SoftSelection(**variant).eval()(source, target, None, mask([0], 2))
    assert weights.source[0].tolist() == pytest.approx([1 / 3] * 3)
    assert weights.target.sum() == weights.plan.sum() == 0
    weights.source.square().sum().backward()
    assert source.grad.isfinite().all()


def test_evaluation_is_the_tempered_mass_without_noise():
    weights = SoftSelection(temperature=0.5).eval()(vectors(1, 5, 4), vectors(1, 3, 4, seed=1))
    squared = weights.plan.sum(2) ** 2
    torch.testing.assert_close(weights.source, squared / squared.sum())


def test_training_samples_each_sentence_in_proportion_to_its_mass():
    torch.manual_seed(0)
    source, target = vectors(1, 4, 3).expand(4000, -1, -1), vectors(1, 2, 3, seed=1).expand(4000, -1, -1)
    weights = SoftSelection().train()(source, target)
    wins = weights.source.argmax(1).bincount(minlength=4) / 4000
    mass = weights.plan[0].sum(1)
    assert wins.tolist() == pytest.approx((mass / mass.sum()).tolist(), abs=0.025)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_shared_sentence_wins_at_a_reg_that_would_overflow(dtype):
    source, target = vectors(1, 6, 32).to(dtype), vectors(1, 4, 32, seed=1).to(dtype)
    target[0, 1] = source[0, 4]
    with torch.autocast("cpu", torch.bfloat16):
        weights = SoftSelection(reg=1e-3).eval()(source, target)
    assert weights.source[0, 4] > 0.99 and weights.target[0, 1] > 0.99


@pytest.mark.parametrize("bad", [{"eps": 0}, {"eps": 2}, {"reg": 0}, {"iters": 0}, {"transport": "x"}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SoftSelection(**bad)
