"""A package, so that its guest stops when these tests are done."""
