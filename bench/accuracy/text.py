"""Linear models on real text, beside scikit-learn's: the held-out score, and the time to fit.

`python bench/accuracy/text.py FOLDER` reads NLTK's corpora `movie_reviews` (Pang and Lee) and
`reuters` (Reuters-21578) from FOLDER, unzipped.
"""

import sys
import time
import timeit
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import linear_model
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.model_selection import train_test_split

import downslope

MODELS = {
    "SGDClassifier": {},
    "SGDClassifier hinge": {"loss": "hinge"},
    "SGDClassifier log_loss": {"loss": "log_loss"},
    "LogisticRegression": {},
    "Ridge": {},
}


def movie_reviews(folder):
    return {path: path.parent.name for path in sorted(folder.glob("*/*.txt"))}


def reuters(folder):
    """The stories that have one topic, from the twenty commonest."""
    lines = map(str.split, (folder / "cats.txt").read_text().splitlines())
    topics = {folder / name: own[0] for name, *own in lines if len(own) == 1}
    common = dict(Counter(topics.values()).most_common(20))
    return {path: topic for path, topic in topics.items() if topic in common}


def compare(title, X, unseen, y, truth):
    for name, settings in MODELS.items():
        targets = [1.0 * (each == y[0]) for each in (y, truth)] if name == "Ridge" else (y, truth)
        scores, times = [], []
        for library in downslope, linear_model:
            model = getattr(library, name.split()[0])(random_state=0, **settings)
            times.append(min(timeit.repeat(partial(model.fit, X, targets[0]), number=1, repeat=3)))
            scores.append(model.score(unseen, targets[1]))
        report(title, name, scores, times)


def compare_streams(title, X, unseen, y, truth):
    """One pass of `partial_fit` over a thousand instalments at most, and the time of each."""
    for rows in 1, 100, 1000:
        starts, classes = range(0, len(y), rows)[:1000], np.unique(y)
        parts, scores, times = [(X[i : i + rows], y[i : i + rows]) for i in starts], [], []
        for library in downslope, linear_model:
            model, start = library.SGDClassifier(random_state=0), time.perf_counter()
            for part in parts:
                model.partial_fit(*part, classes)
            times.append((time.perf_counter() - start) / len(parts))
            scores.append(model.score(unseen, truth))
        report(title, f"partial_fit of {rows}", scores, times)


def report(title, name, scores, times):
    figures = f"{scores[0]:7.3f}{scores[1]:7.3f}{1e3 * times[0]:8.1f}{1e3 * times[1]:8.1f}"
    print(f"{title:32}{name:23}{figures}{times[1] / times[0]:7.2f}x", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"{'score':>62}{'peer':>7}{'ms':>8}{'peer':>8}{'lead':>8}")
    for corpus in movie_reviews, reuters:
        labels = corpus(Path(sys.argv[1], corpus.__name__))
        texts, y = [path.read_text("latin1") for path in labels], np.array(list(labels.values()))
        seen, unseen, *answers = train_test_split(texts, y, random_state=0)
        for words in CountVectorizer(), TfidfVectorizer():
            tables = words.fit_transform(seen), words.transform(unseen)
            compare(f"{corpus.__name__} {type(words).__name__}", *tables, *answers)
        hashed = map(HashingVectorizer().transform, (seen, unseen))
        compare_streams(f"{corpus.__name__} HashingVectorizer", *hashed, *answers)
