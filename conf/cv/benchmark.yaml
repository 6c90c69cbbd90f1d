scheme: benchmark
