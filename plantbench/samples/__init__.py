"""The building blocks of samples: groups that must stay together, plant ids and cut-outs."""
