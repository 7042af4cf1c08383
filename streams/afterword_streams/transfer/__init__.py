"""Moving what Afterword holds from one place to another, without what was taken back.

Everything goes through `copying.transfer(source, ledger, target)`, so no operation decides for itself what stands.

| Operation               | Source                             | Target                                    |
|-------------------------|------------------------------------|-------------------------------------------|
| replay                  | the parent's `memories`            | the new generation, less what it redoes   |
| a tenant's promotion    | its candidate's or copy's readings | `commands` (`replay/promotion.py`)        |
| another partition count | `memories` and all unfinished work | the other layout (`switch.py`)            |
| backup and restore      | `memories` and unapplied commands  | a file, and back (`backup.py`)            |
| reconcile               | the store                          | `memories` (`reconcile.py`)               |
| import                  | the mentions made of a file        | `commands`                                |
| keeping erasures apart  | the forgets in `memories`          | a file, then `commands` (`taken_back.py`) |

A store is never a target. It is a view of `memories`, which the partition's writer fills whenever it is behind.
"""
