"""Ensemble members, including an implementation that is not an MLP."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from ann_exp.errors import InputError
from ann_exp.runtime.ensemble_member import EnsembleMember
from ann_exp.runtime.links import decode_outputs
from tests.support import fit_linear_model, make_customers, make_dataset


@dataclass(frozen=True)
class ZeroLogitMember(EnsembleMember):
    output_count = 1
    parameter_count = 0
    batch_size = 100

    def predict_raw(self, inputs):
        return np.zeros((*inputs.shape[:2], 1))

    def build_graph(self, inputs, builder):
        raise NotImplementedError

    def select_fold(self, fold_index):
        return self


@pytest.fixture(scope="module")
def linear_model():
    model, _ = fit_linear_model(make_dataset(make_customers()))
    return model


def test_ensemble_averages_members_of_different_types(linear_model):
    rows = make_customers(50, seed=1)
    members = (replace(linear_model.members[0], weight=0.25), ZeroLogitMember(weight=0.75))
    actual = replace(linear_model, members=members).predict(rows).probability_Yes
    expected = 0.25 * linear_model.predict(rows).probability_Yes + 0.75 * 0.5
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_reasons_are_refused_for_member_without_attribution(linear_model):
    model = replace(linear_model, members=(ZeroLogitMember(),))
    with pytest.raises(InputError, match="ZeroLogitMember"):
        model.predict(make_customers(5), reasons=1)


def test_member_rejects_unknown_link():
    with pytest.raises(ValueError, match="link='probit'"):
        ZeroLogitMember(link="probit")


def test_decoding_rejects_unknown_link(linear_model):
    with pytest.raises(ValueError, match="link='probit'"):
        decode_outputs(np, "binary", linear_model.encoder, np.zeros((1, 1, 1)), "probit", None)
