"""Gets what the tests download, which needs none of our programs and so can overlap their build.

Without this, each test installs what it lacks, while the others wait or compete with it.
"""

from harness import images, runtimes, services, tools
from harness.collector import install_collector
from harness.guest import install_guest

ONLY_FOR_BENCHMARKS = {"ffmpeg", "pip3"}


def main() -> None:
    for name in (*tools.DEBIAN, *tools.DEBIAN_SERVICES, *tools.CONDA_FORGE):
        if name not in ONLY_FOR_BENCHMARKS:
            tools.program(name)
    install_collector()
    install_guest()
    # Images come last, as they hold libraries that a package may have upgraded.
    runtimes.python_image()
    runtimes.aws_streaming_image()
    runtimes.npm_app(images.FUNCTIONS / "express")
    images.packages(images.FUNCTIONS / "hello/requirements.txt")
    services.python_image()
    services.java_image()


if __name__ == "__main__":
    main()
