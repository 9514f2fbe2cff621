"""Default CatBoost on the arrays of one file: `python catboost_peer.py JOB.npz ANSWERS.npz`.

It imports nothing of nearkin, so that it can run under a Python for which CatBoost has a build.
"""

import sys
import time

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor, Pool


def main(job_path, answers_path):
    job = np.load(job_path)
    values, targets, classes = job["values"], job["targets"], int(job["classes"])
    cells, categories = values.astype(object), np.flatnonzero(job["is_category"]).tolist()
    cells[:, categories] = np.nan_to_num(values[:, categories], nan=-1).astype(int)

    def fitted(rows):
        kind = CatBoostClassifier if classes else CatBoostRegressor
        model = kind(thread_count=1, verbose=False, allow_writing_files=False)
        return model.fit(Pool(cells[rows], targets[rows], categories))

    start, answers = time.process_time(), np.full(len(targets), np.nan)
    for learning, checked in zip(job["learning"], job["checked"], strict=True):
        model, asked = fitted(learning), Pool(cells[checked], cat_features=categories)
        answers[checked] = model.predict_proba(asked)[:, 1] if classes == 2 else model.predict(asked).ravel()
    fitted(slice(None))
    np.savez(answers_path, answers=answers, seconds=time.process_time() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
