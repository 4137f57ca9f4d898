"""A package, so that its network namespace ends when these tests are done."""
