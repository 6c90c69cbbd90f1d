name: cumulative
