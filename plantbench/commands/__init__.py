"""The commands on datasets and tables, which need no model: `inspect`, `pots`, `track`, `kinetics` and `table`."""
