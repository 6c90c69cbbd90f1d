scheme: all
