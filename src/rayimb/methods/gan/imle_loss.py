"""Implicit maximum likelihood estimation (Li and Malik 2018) within a batch, as a second generator loss.

The loss is the distance from each real row to the nearest generated row of its class. The critic penalizes
unrealistic generated rows, and this loss penalizes real rows that the generator does not cover.
"""

from torch import Tensor

# The number of rows of a batch that the loss uses. Its cost is quadratic in them.
MAX_IMLE_ROWS = 256

# Offsets vary over about a quarter of the range of one-hot units.
_OFFSET_WEIGHT = 4.0
_CLASS_MISMATCH_DISTANCE = 1e6


def compute_imle_gradient(real: Tensor, generated: Tensor, conditions: Tensor, offset_count: int) -> Tensor:
    """Return the gradient at the logits of a squared error for offsets and a cross-entropy for modes.

    Parameters
    ----------
    real : Tensor of shape (width, batch)
    generated : Tensor of shape (width, batch)
        The generated offsets and mode probabilities, in fp32.
    conditions : Tensor of shape (classes, batch)
        The one-hot class of both `real[:, i]` and `generated[:, i]`.
    offset_count : int
        The number of leading units that are offsets.

    Returns
    -------
    Tensor of shape (width, batch)
    """
    weighted = generated.clone()
    weighted[:offset_count].mul_(_OFFSET_WEIGHT)
    # Half the squared distance from real row i to generated row j, minus the term that depends only on i.
    distances = (weighted * generated).sum(0).mul_(0.5) - real.T.mm(weighted.to(real.dtype))
    distances.sub_(conditions.T.mm(conditions).sub_(1), alpha=_CLASS_MISMATCH_DISTANCE)
    # Several times faster than argmin. All generated rows at the minimum distance receive a gradient.
    is_nearest = distances.eq_(distances.amin(1, keepdim=True)).to(real.dtype)
    grad = (generated * is_nearest.sum(0)).sub_(real.mm(is_nearest))
    grad[:offset_count].mul_(_OFFSET_WEIGHT)
    return grad.div_(len(is_nearest))
