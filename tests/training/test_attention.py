import pytest
import torch

from stack2_training.attention import windowed_attention


@pytest.fixture(params=["cpu", "cuda"], autouse=True)
def branch(request, monkeypatch):
    """The CPU's kernel runs either way, on the tensors that each device would be given."""
    monkeypatch.setattr(torch.Tensor, "is_cuda", request.param == "cuda")


@pytest.mark.parametrize(
    ("length", "window"), [(9, None), (8, 8), (9, 8), (37, 8), (64, 16), (50, 13), (5, 1)]
)
def test_outputs_and_gradients_match_the_definition(length, window):
    torch.manual_seed(0)
    inputs = [torch.randn(2, heads, length, 8, requires_grad=True) for heads in (6, 2, 2)]
    query, key, value = (tensor.repeat_interleave(6 // tensor.size(1), 1) for tensor in inputs)
    distance = torch.arange(length)[:, None] - torch.arange(length)
    hidden = (distance < 0) | (distance >= (window or length))
    expected = (query @ key.mT / 8**0.5).masked_fill(hidden, -torch.inf).softmax(-1) @ value

    output, direction = windowed_attention(*inputs, window), torch.randn_like(expected)
    torch.testing.assert_close(output, expected)
    torch.testing.assert_close(
        torch.autograd.grad(output, inputs, direction),
        torch.autograd.grad(expected, inputs, direction),
    )


def saved_share(length, heads, kv_heads):
    """What autograd keeps, as a share of the inputs and the output."""
    storages = {}

    def note(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    # Laid out as Megatron's are, with the sequence first.
    inputs = [
        torch.randn(length, 2, count, 16, requires_grad=True).permute(1, 2, 0, 3)
        for count in (heads, kv_heads, kv_heads)
    ]
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        output = windowed_attention(*inputs, 64)
    return sum(storages.values()) / sum(tensor.nbytes for tensor in (*inputs, output))


@pytest.mark.parametrize("length", [64, 256, 2048])
def test_the_backward_pass_keeps_no_scores_and_no_copies_of_keys(length):
    assert 1 <= saved_share(length, heads=24, kv_heads=2) < 1.1
