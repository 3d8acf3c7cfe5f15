"""The victim receiver, its networks and loaders, and the fast copy that gradients come from."""
