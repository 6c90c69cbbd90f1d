_target_: plantbench.models.classifiers.GarbougeCNN
padding: same
