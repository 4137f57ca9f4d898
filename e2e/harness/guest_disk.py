"""The guest's kernel and disk: Debian 12 with systemd, containerd 2 and a kubelet."""

import hashlib
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import tools

FILES = Path(__file__).with_name("guest_root")
PACKAGES = [
    "linux-image-cloud-amd64",
    "tiny-initramfs",  # the kernel's package asks for one, though we boot without
    "systemd",
    "systemd-sysv",
    "dbus",
    "dropbear-bin",
    "kmod",
    "mount",
    "procps",
    "iproute2",
    "iptables",
    "nftables",
    "runc",
    "containernetworking-plugins",
    # For the node tests.
    "python3",
    "apache2-utils",
    "busybox-static",
    "crun",
    "curl",
    "docker-registry",
    "protobuf-compiler",
    "runsc",
    "skopeo",
    "umoci",
]
CONTAINERD_RELEASE = "forky"


@dataclass(frozen=True)
class GuestDisk:
    kernel: Path
    root: Path
    ssh_key: Path


def guest_disk() -> GuestDisk:
    """Builds it once for each version of this recipe."""
    recipe = [Path(__file__), *sorted(path for path in FILES.rglob("*") if path.is_file())]
    version = hashlib.sha256(b"".join(path.read_bytes() for path in recipe)).hexdigest()[:12]
    directory = tools.CACHE / "guest" / version
    with tools.locked("guest"):
        if not directory.exists():
            shutil.rmtree(directory.parent, ignore_errors=True)
            directory.parent.mkdir(parents=True)
            with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
                _build(Path(scratch)).rename(directory)
    return GuestDisk(directory / "kernel", directory / "root.ext4", directory / "id")


def _build(scratch: Path) -> Path:
    root, newer, built = scratch / "root", scratch / "newer", scratch / "built"
    built.mkdir()
    _bootstrap("bookworm", "essential", PACKAGES, root)
    _bootstrap(CONTAINERD_RELEASE, "extract", ["containerd"], newer)
    programs = [
        newer / "usr/bin" / name for name in ("containerd", "containerd-shim-runc-v2", "ctr")
    ]
    programs += [Path(tools.program(name)) for name in ("kubelet", "kube-proxy")]
    for program in programs:
        shutil.copy(program, root / "usr/local/bin")
    shutil.copytree(FILES, root, dirs_exist_ok=True)
    # The bootstrap copies these from the machine that it runs on.
    (root / "etc/hostname").unlink(missing_ok=True)
    (root / "etc/resolv.conf").write_text("")

    _run(tools.program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", built / "id")
    (root / "root/.ssh").mkdir(exist_ok=True)
    shutil.copy(built / "id.pub", root / "root/.ssh/authorized_keys")
    (root / "etc/dropbear").mkdir(exist_ok=True)
    host_key = "/etc/dropbear/dropbear_ed25519_host_key"
    _run("chroot", root, "dropbearkey", "-t", "ed25519", "-f", host_key)

    shutil.copy(next(root.glob("boot/vmlinuz-*")), built / "kernel")
    make_disk(root, built / "root.ext4")
    return built


def make_disk(content: Path, disk: Path) -> Path:
    """A sparse file system that holds a folder's files."""
    features = ["-q", "-t", "ext4", "-O", "^has_journal,^metadata_csum"]
    _run(tools.program("mke2fs"), *features, "-d", content, disk, "16G")
    return disk


def _bootstrap(release: str, variant: str, packages: list[str], root: Path) -> None:
    options = [f"--variant={variant}", f"--include={','.join(packages)}"]
    # It ignores how this machine's apt is set up to reach a mirror, unless told.
    dump = ["apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::Check-Valid-Until"]
    settings = subprocess.check_output(dump, text=True).splitlines()
    options += [f"--aptopt={setting}" for setting in settings]
    # In a mount namespace, so that an interrupted build leaves nothing mounted.
    _run("unshare", "--mount", tools.program("mmdebstrap"), *options, release, root)


def _run(*command: object) -> None:
    subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, check=True)
