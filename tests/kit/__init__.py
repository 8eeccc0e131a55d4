"""Generated models, images and projects for the tests."""
