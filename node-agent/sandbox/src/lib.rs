//! Pinned, freezable function sandboxes on containerd.
