"""Plant science on arrays and tables: tracking, pot grids, depth, stage decoding, counts, kinetics."""
