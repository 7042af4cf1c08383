"""Taking in memories that were made elsewhere: by another deployment of Afterword, or by Mem0.

`reading.py` finds the items of a file, and `own_export.py` and `mem0.py` turn each into an `Imported`.
`vetting.py` redacts it and puts it through the guards. `planning.py` compares a scope's imports with what is
stored, and gives the mentions that are new. Those travel on `commands` as `Decided` records, which every
generation applies, and which an erasure reaches like any other. No model is called.
"""
