"""Each builder takes `small`, and returns a module with the catalog's inputs and outputs, in their order."""
