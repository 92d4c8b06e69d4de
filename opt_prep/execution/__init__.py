"""Work units and the ways of running them."""
