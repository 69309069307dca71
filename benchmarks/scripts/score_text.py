"""Score messages with a scikit-learn TF-IDF pipeline over the same n-grams as ann-exp.

Usage: score_text.py fit TRAINING_FILE, and then score_text.py INPUT OUTPUT
"""

import sys

import mlflow
import pandas as pd

if sys.argv[1] == "fit":
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline, make_union

    rows = pd.read_csv(sys.argv[2])
    vectorizer = make_union(
        TfidfVectorizer(ngram_range=(1, 2)), TfidfVectorizer(analyzer="char", ngram_range=(2, 5))
    )
    model = make_pipeline(vectorizer, LogisticRegression()).fit(rows.message, rows.label)
    mlflow.sklearn.save_model(
        model, "pipeline", pip_requirements=[], serialization_format="cloudpickle"
    )
else:
    texts = pd.read_csv(sys.argv[1], engine="pyarrow").message
    pd.DataFrame(mlflow.sklearn.load_model("pipeline").predict_proba(texts)).to_csv(
        sys.argv[2], index=False
    )
