# Your own class (docs/models.md). Giving model._target_ chooses this file.
_target_: ???
