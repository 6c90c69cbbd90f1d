scheme: given
