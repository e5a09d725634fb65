"""Tree search beside OpenSpiel's."""
