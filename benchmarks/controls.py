"""Ablations of rayimb's methods, and peers from other packages, as parts of a suite."""

import logging

from imblearn import FunctionSampler

import rayimb
from rayimb.extend import ResampleResult
from rayimb.methods.distillation.method import DistillationMethod


class DistilledRows(DistillationMethod):
    """The rows that `fit_resample` and `balance` return: no sample weights and no threshold check."""

    def sample_model(self, model, data, params):
        return model.labeler.convert_soft_labels(model.distill_rows(None, data.seed), data.seed)


class RelabeledRows(DistillationMethod):
    """The teacher's labels on the real rows, with no generated rows."""

    def resample(self, data, params, device="cpu"):
        labeler = self.create_model(data, params, device).labeler
        log_scores = labeler.compute_log_scores(data.matrix)
        soft_labels = labeler.compute_soft_labels(log_scores)
        return ResampleResult(data.matrix, log_scores.argmax(1), soft_labels=soft_labels)


def apply_smote_variant(X, y, *, name):
    import smote_variants

    logging.getLogger("smote_variants").setLevel(logging.ERROR)
    return smote_variants.MulticlassOversampling(name, {"random_state": 0}).sample(X, y)


def create_ablations():
    return {
        "ctgan-unscreened": rayimb.CTGANSampler(screening=False),
        "flow-unguided": rayimb.FlowSampler(guidance=0),
        "distill-munge": rayimb.DistillationSampler(generator="munge"),
        "distill-rows": DistilledRows(),
        "distill-labels": RelabeledRows(default_values={"generator": "munge"}),
    }


def create_smote_variants():
    names = {"prowsyn": "ProWSyn", "polynom-fit-smote": "polynom_fit_SMOTE_star"}
    return {
        key: FunctionSampler(func=apply_smote_variant, kw_args={"name": name}) for key, name in names.items()
    }


def create_ensembles():
    from imbens.ensemble import SelfPacedEnsembleClassifier

    return {"ensemble": "ensemble", "self-paced": SelfPacedEnsembleClassifier()}
