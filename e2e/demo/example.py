"""Builds the image that functions.yaml names, and that Getting started runs."""

from pathlib import Path

from harness import images


def build() -> Path:
    return images.python_function("hello", "greet")


if __name__ == "__main__":
    print(build())
