import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from flowvane.estimators import PCA, BPClassifier, DELMClassifier, ELMAutoencoder, ELMClassifier, FlowEncoder


@parametrize_with_checks(
    [
        FlowEncoder(),
        PCA(),
        ELMAutoencoder(),
        ELMClassifier(),
        DELMClassifier(),
        *(BPClassifier(trainer=trainer) for trainer in ("adam", "gd", "rprop", "cg", "lm")),
    ]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("as_pandas", [False, True])
def test_grid_search_over_a_pipeline_on_raw_flows(monday, tuesday, as_pandas):
    def table(flows):
        return flows.drop("label").to_pandas() if as_pandas else flows.drop("label")

    flows = monday.sample(4_000, seed=0, shuffle=True)
    pipeline = make_pipeline(FlowEncoder(pca=40), BPClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"bpclassifier__trainer": ["adam", "rprop"]}, cv=2, error_score="raise")
    search.fit(table(flows), flows["label"].to_numpy())
    assert search.score(table(tuesday), tuesday["label"].to_numpy()) > 0.97
