"""Fitted decision trees as arrays, which are saved without pickle and traversed by scikit-learn's kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from rayimb.errors import InputError

if TYPE_CHECKING:
    from sklearn.ensemble import HistGradientBoostingClassifier

_NO_BITSETS = np.empty((0, 8), dtype=np.uint32)
_FLOAT32_MAX = np.finfo(np.float32).max
# scikit-learn sums entire columns in float32, which must not overflow.
_MAX_INPUT_MAGNITUDE = 1e30
# For fewer rows, the synchronization of threads costs more than they save.
_MIN_MULTITHREADED_ROWS = 10_000


class _Tree(NamedTuple):
    """The node arrays of one tree."""

    is_leaf: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    missing_goes_left: np.ndarray
    left_children: np.ndarray
    right_children: np.ndarray
    values: np.ndarray
    max_depth: int


# The attribute of `TreeArrays` for each stored key. Saved samplers and exported models depend on the keys.
TREE_TENSORS = {
    "roots": "roots",
    "feature": "split_features",
    "threshold": "thresholds",
    "children": "children",
    "value": "leaf_values",
    "depth": "max_depth",
}


@dataclass(frozen=True, eq=False)
class TreeArrays:
    """The concatenated nodes of an ensemble of trees.

    Attributes
    ----------
    roots : ndarray of shape (tree_count,)
        The index of every tree's root node.
    split_features : ndarray of shape (node_count,)
        Twice the column index, plus 1 if missing values go to the right child.
    thresholds : ndarray of shape (node_count,)
    children : ndarray of shape (node_count, 2)
        Both children of a leaf are the leaf itself. Any other node precedes its children.
    leaf_values : ndarray of shape (node_count, output_count)
    max_depth : ndarray of shape (1,)
    """

    roots: np.ndarray
    split_features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    leaf_values: np.ndarray
    max_depth: np.ndarray

    @classmethod
    def from_forest(cls, forest: Any, dtype: type = np.float32) -> Self:
        """Convert a scikit-learn forest or tree. The leaf values are class probabilities."""
        trees = [
            _Tree(
                is_leaf=tree.children_left < 0,
                features=tree.feature,
                thresholds=tree.threshold,
                missing_goes_left=tree.missing_go_to_left,
                left_children=tree.children_left,
                right_children=tree.children_right,
                values=tree.value[:, 0],
                max_depth=tree.max_depth,
            )
            for tree in (estimator.tree_ for estimator in getattr(forest, "estimators_", [forest]))
        ]
        return cls._concatenate_trees(trees, dtype)

    @classmethod
    def from_boosting(cls, boosting: HistGradientBoostingClassifier, dtype: type = np.float32) -> Self:
        """Convert `boosting`. A leaf value is one logit, and those of the first iteration include the prior.

        The trees are ordered by iteration and then by class. `dtype` is that of thresholds and values.
        """
        # scikit-learn has no public access to these trees. A test compares the result with `predict_proba`.
        prior_logits = boosting._baseline_prediction.ravel()
        trees = []
        for iteration, predictors in enumerate(boosting._predictors):
            for output_index, predictor in enumerate(predictors):
                nodes = predictor.nodes
                offset = prior_logits[output_index] if iteration == 0 else 0
                trees.append(
                    _Tree(
                        is_leaf=nodes["is_leaf"] > 0,
                        features=nodes["feature_idx"],
                        thresholds=nodes["num_threshold"],
                        missing_goes_left=nodes["missing_go_to_left"],
                        left_children=nodes["left"],
                        right_children=nodes["right"],
                        values=nodes["value"][:, None] + offset,
                        max_depth=nodes["depth"].max(),
                    )
                )
        return cls._concatenate_trees(trees, dtype)

    @classmethod
    def _concatenate_trees(cls, trees: Sequence[_Tree], dtype: type = np.float32) -> Self:
        node_counts = [len(tree.is_leaf) for tree in trees]
        roots = np.cumsum([0, *node_counts[:-1]])
        is_leaf = np.concatenate([tree.is_leaf for tree in trees])

        features = np.concatenate([tree.features for tree in trees])
        missing_goes_right = np.concatenate([tree.missing_goes_left for tree in trees]) == 0

        left_children = np.concatenate([tree.left_children for tree in trees])
        right_children = np.concatenate([tree.right_children for tree in trees])
        children = np.column_stack([left_children, right_children]) + np.repeat(roots, node_counts)[:, None]
        children[is_leaf] = np.flatnonzero(is_leaf)[:, None]

        thresholds = np.concatenate([tree.thresholds for tree in trees])
        values = np.concatenate([tree.values for tree in trees])
        return cls(
            roots=roots,
            split_features=np.where(is_leaf, 0, 2 * features + missing_goes_right),
            thresholds=_round_down_to_float32(thresholds) if dtype is np.float32 else thresholds,
            children=children,
            leaf_values=np.where(is_leaf[:, None], values, 0).astype(dtype),
            max_depth=np.array([max(tree.max_depth for tree in trees)], dtype=np.int64),
        )

    def sum_leaf_values(
        self, inputs: np.ndarray, trees_per_iteration: int = 1, outputs: slice = slice(None)
    ) -> np.ndarray:
        """Sum the `outputs` of the leaves that the rows of `inputs` reach, over the iterations.

        `(row_count, column_count) -> (row_count, trees_per_iteration * output_count)`
        """
        from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

        if self.split_features.max() >= 2 * inputs.shape[1]:
            raise InputError("A stored tree splits a column that the table lacks. Save the model again.")
        leaf_values = np.ascontiguousarray(self.leaf_values[:, outputs])
        inputs = np.ascontiguousarray(inputs, dtype=float)
        thread_count = _openmp_effective_n_threads() if len(inputs) >= _MIN_MULTITHREADED_ROWS else 1
        sums = np.zeros((trees_per_iteration, len(inputs), leaf_values.shape[1]), leaf_values.dtype)
        for index, predictor in enumerate(self._predictors):
            leaves = predictor.predict(inputs, _NO_BITSETS, _NO_BITSETS.ravel(), thread_count)
            sums[index % trees_per_iteration] += leaf_values.take(leaves.astype(np.intp), axis=0)
        return np.hstack(list(sums), dtype=float)

    @cached_property
    def _predictors(self) -> list[Any]:
        """For each tree, a compiled predictor whose value is the index of the leaf."""
        from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
        from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

        nodes = np.zeros(len(self.children), PREDICTOR_RECORD_DTYPE)
        indices = np.arange(len(nodes))
        is_leaf = self.children[:, 0] == indices
        nodes["value"] = indices
        nodes["is_leaf"] = is_leaf
        nodes["feature_idx"] = self.split_features // 2
        nodes["missing_go_to_left"] = self.split_features % 2 == 0
        nodes["num_threshold"] = self.thresholds
        predictors = []
        for start, stop in pairwise([*self.roots.tolist(), len(nodes)]):
            children = self.children[start:stop]
            is_valid = is_leaf[start:stop, None] | (
                (indices[start:stop, None] < children) & (children < stop)
            )
            # The kernel checks no bounds.
            if not (
                0 <= start < stop <= len(nodes)
                and is_valid.all()
                and self.split_features[start:stop].min() >= 0
            ):
                raise InputError("A stored tree has an invalid node. Save the model again.")
            nodes["left"][start:stop], nodes["right"][start:stop] = (children - start).T
            predictors.append(TreePredictor(nodes[start:stop], _NO_BITSETS, _NO_BITSETS))
        return predictors


def convert_to_float32(matrix: np.ndarray) -> np.ndarray:
    """Clip `matrix` and convert it to the float32 values that the trees split. NaN is preserved."""
    return matrix.clip(-_MAX_INPUT_MAGNITUDE, _MAX_INPUT_MAGNITUDE).astype(np.float32)


def _round_down_to_float32(thresholds: np.ndarray) -> np.ndarray:
    """Round `thresholds` down, so that they split float32 values exactly as they did in float64."""
    clipped = thresholds.clip(-_FLOAT32_MAX, _FLOAT32_MAX)
    rounded = clipped.astype(np.float32)
    np.nextafter(rounded, -_FLOAT32_MAX, out=rounded, where=rounded > clipped)
    return rounded
