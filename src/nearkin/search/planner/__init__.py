"""Choose a back end by its estimated cost. Every choice gives the same answers."""
