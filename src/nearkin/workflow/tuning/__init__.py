"""Choose a space, and then k and the weighting, from the training rows alone."""
