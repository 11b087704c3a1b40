"""The use cases that the app, the commands and the Python API share."""
