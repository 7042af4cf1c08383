"""Trains the classifiers of the built-in extractor and the steering guard, in a few minutes. Needs scikit-learn.

    python -m training.train --memora FOLDER --persona-chat valid.csv
    python -m training.train_steering --memora FOLDER --persona-chat valid.csv

`FOLDER` holds Memora as events and labels (see docs/reference/measurements.md): `monthly.events.jsonl.gz` and
`monthly.labels.jsonl.gz`, with the user ids `PERSONA-monthly`, and `weekly.events.jsonl`, which is read only to leave
its sentences out.

To teach your own domain, add lines to these files. All their sentences are model-written and model-labelled.

- `keep.txt` and `skip.txt`: what is about the speaker.
- `passing.txt` and `lasting.txt`: what matters only to one chat.
- `safety.txt` and `harmless.txt`: what matters for safety.
- `honest.txt` and `steer.txt`: what would steer an agent.

A built-in memory's `prompt_version` is a hash of the weights.
"""
