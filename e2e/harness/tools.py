"""Finds the programs that tests need, and installs those that are missing."""

import fcntl
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / "target" / "e2e"
BIN = (ROOT / os.environ.get("CORELANE_BIN", "target/debug")).resolve()

DEBIAN = {
    "busybox": "busybox-static",
    "chromium": "chromium",
    "containerd": "containerd",
    "ctr": "containerd",
    "curl": "curl",
    "ffmpeg": "ffmpeg",
    "h2load": "nghttp2-client",
    "htpasswd": "apache2-utils",
    "ip": "iproute2",
    "javac": "default-jdk-headless",
    "jq": "jq",
    "mke2fs": "e2fsprogs",
    "mmdebstrap": "mmdebstrap",
    "nft": "nftables",
    "nghttp": "nghttp2-client",
    "node": "nodejs",
    "npm": "npm",
    "openssl": "openssl",
    "pip3": "python3-pip",
    "protoc": "protobuf-compiler",
    "qemu-system-x86_64": "qemu-system-x86",
    "runc": "runc",
    "shellcheck": "shellcheck",
    "skopeo": "skopeo",
    "ssh": "openssh-client",
    "ssh-keygen": "openssh-client",
}
# Installing these would start a server on the machine, so they are only unpacked.
DEBIAN_SERVICES = {
    "docker-registry": "docker-registry",
    "haproxy": "haproxy",
    "promtool": "prometheus",
}
CONDA_FORGE = {
    "actionlint": "actionlint",
    "coredns": "coredns",
    "etcd": "etcd",
    "grpcurl": "grpcurl",
    "helm": "kubernetes-helm=4.2",
    "kube-apiserver": "kubernetes-server=1.34",
    "kube-controller-manager": "kubernetes-server=1.34",
    "kube-proxy": "kubernetes-node=1.34",
    "kube-scheduler": "kubernetes-server=1.34",
    "kubectl": "kubernetes-client=1.34",
    "kubelet": "kubernetes-node=1.34",
    "postgres": "postgresql",
    "prometheus": "prometheus=2.34",
    "traefik": "traefik",
}
# Rotel is an OpenTelemetry collector. Its makers publish it there.
PYPI = {"rotel-agent": "rotel==0.0.1a15"}


class MissingTool(Exception):
    """Its text says how to get the program."""


def binary(name: str) -> Path:
    """One of this project's own programs."""
    if not (BIN / name).exists():
        raise MissingTool(f"{BIN / name} is missing: build it with cargo, or set CORELANE_BIN")
    return BIN / name


@functools.cache
def program(name: str) -> str:
    """The path of another project's program: from PATH, or else Debian, conda-forge or PyPI."""
    if found := _find(name):
        return found
    with locked("install"):
        if not _find(name):
            _install(name)
    if found := _find(name):
        return found
    raise MissingTool(f"{name} is missing although its package was installed")


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Keeps runs that share the cache from making one thing at the same time."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def install_package(package: str) -> None:
    """One of Debian's that holds no program."""
    if not shutil.which("apt-get") or os.geteuid() != 0:
        raise MissingTool(f"install Debian's {package}, or its like")
    with locked("install"):
        _apt("install", package)


def _find(name: str) -> str | None:
    folders = [*os.get_exec_path(), "/usr/sbin", "/sbin"]
    if package := CONDA_FORGE.get(name) or DEBIAN_SERVICES.get(name):
        folders += [str(_prefix(package) / part) for part in ("bin", "usr/bin", "usr/sbin")]
    if package := PYPI.get(name):
        folders.append(str(_prefix(package) / package.partition("=")[0]))
    return shutil.which(name, path=os.pathsep.join(folders))


def _prefix(package: str) -> Path:
    return CACHE / "tools" / package.replace("=", "-")


def _install(name: str) -> None:
    print(f"Installing {name}", file=sys.stderr)
    if package := CONDA_FORGE.get(name):
        _install_from_conda_forge(name, package)
        return
    if package := PYPI.get(name):
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary=:all:"]
        _run([*pip, "--upgrade", f"--target={_prefix(package)}", package], dict(os.environ))
        return
    package = DEBIAN.get(name) or DEBIAN_SERVICES.get(name)
    if not package:
        raise MissingTool(f"{name} is not on PATH")
    if not shutil.which("apt-get") or os.geteuid() != 0:
        raise MissingTool(f"{name} is not on PATH: install it (Debian's package is {package})")
    if name in DEBIAN:
        _apt("install", package)
        return
    with tempfile.TemporaryDirectory() as scratch:
        _apt("download", "-o", "APT::Sandbox::User=root", package, cwd=scratch)
        (archive,) = Path(scratch).glob("*.deb")
        needs = subprocess.check_output(["dpkg-deb", "--field", archive, "Depends"], text=True)
        _apt("satisfy", needs.strip())
        _prefix(package).mkdir(parents=True, exist_ok=True)
        subprocess.run(["dpkg-deb", "--extract", archive, _prefix(package)], check=True)


def _apt(*arguments: str, cwd: str | None = None) -> None:
    _update_apt()
    _apt_get(*arguments, cwd=cwd)


@functools.cache
def _update_apt() -> None:
    _apt_get("update")


def _apt_get(*arguments: str, cwd: str | None = None) -> None:
    options = ["-qq", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=600"]
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    _run(["apt-get", *options, *arguments], environment, cwd)


def _install_from_conda_forge(name: str, package: str) -> None:
    client = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not client:
        raise MissingTool(
            f"{name} is not on PATH. Put it there, or install micromamba "
            f"(https://mamba.readthedocs.io), which then takes {package} from conda-forge"
        )
    shutil.rmtree(_prefix(package), ignore_errors=True)
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    _run([client, "create", *options, "--prefix", str(_prefix(package)), package], dict(os.environ))


def _run(command: list[str], environment: dict[str, str], cwd: str | None = None) -> None:
    done = subprocess.run(
        command, env=environment, cwd=cwd, input="", capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise MissingTool(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        print(program(wanted))
