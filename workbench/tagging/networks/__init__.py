"""The taggers that train a small network from scratch, and the layers that they share."""
