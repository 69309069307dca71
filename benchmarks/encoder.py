"""Test whether pretrained sentence embeddings lower the error that hashed TF-IDF reaches.

This downloads a model of 90 MB. Run it as:
uv run --with onnxruntime --with tokenizers --with huggingface-hub python -m benchmarks.encoder
"""

import time

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from benchmarks.accuracy import HARD_TABLES, evaluate_tool, load_table, split_rows
from benchmarks.common import print_header, print_row

ENCODER_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
COMPONENT_COUNT = 32
SPLIT_COUNT = 5
TEXT_COLUMNS = {"sms_spam": "message", "fine_foods": "review"}


def embed_texts(texts):
    """Return the mean-pooled, L2-normalized embedding of each of `texts`."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER_REPOSITORY, "tokenizer.json"))
    tokenizer.padding = None
    tokenize = tokenizer.compile().encode  # It truncates a text to 128 tokens.
    session = onnxruntime.InferenceSession(hf_hub_download(ENCODER_REPOSITORY, "onnx/model.onnx"))

    def embed_text(text):
        token_ids = np.array([tokenize(text).ids])
        inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
        }
        pooled = session.run(None, inputs)[0][0].mean(axis=0)
        return pooled / np.linalg.norm(pooled)

    text_indices, distinct_texts = pd.factorize(texts.fillna(""))
    return np.array([embed_text(text) for text in distinct_texts])[text_indices]


def compare_errors(frame, embeddings, spec, seed):
    """Return the test errors without and with the principal components of `embeddings`."""
    train_rows, _ = split_rows(frame, spec, seed)
    pca = PCA(COMPONENT_COUNT, random_state=0).fit(embeddings.loc[train_rows.index])
    components = pd.DataFrame(pca.transform(embeddings), frame.index).add_prefix("meaning_")
    tables = (frame, frame.join(components))
    return [evaluate_tool("ann-exp", table, spec, seed)[0] for table in tables]


def main():
    print_header(f"Table ({SPLIT_COUNT} splits)", "error", "with the encoder", "seconds to encode")
    for name, column in TEXT_COLUMNS.items():
        frame = load_table(name)
        start_time = time.perf_counter()
        embeddings = pd.DataFrame(embed_texts(frame[column]), frame.index)
        seconds = time.perf_counter() - start_time
        spec = HARD_TABLES[name]
        errors = [compare_errors(frame, embeddings, spec, seed) for seed in range(SPLIT_COUNT)]
        print_row(name, *np.mean(errors, axis=0), seconds)


if __name__ == "__main__":
    main()
