import pytest
import torch

from stack2_training.attention import windowed_attention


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


def test_memory_for_the_backward_pass_is_linear_in_the_length():
    def saved_bytes(length):
        storages = {}

        def note(tensor):
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        query = torch.randn(1, 2, length, 8, requires_grad=True)
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            windowed_attention(query, query, query, 64)
        return sum(storages.values())

    assert 3 < saved_bytes(2048) / saved_bytes(512) < 4.2
