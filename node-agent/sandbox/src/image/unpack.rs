//! Turning an OCI layout's layers into containerd snapshots.

use containerd_client::{
    services::v1::{ApplyRequest, WriteAction, WriteContentRequest, snapshots},
    types,
};
use futures::{Stream, stream};
use oci_spec::image::Descriptor;
use tokio::{fs::File, io::AsyncReadExt};
use tonic::Code;

use super::{
    layout::{self, LayoutImage},
    locks::Locks,
};
use crate::{
    Result,
    containerd::{Containerd, lease::Lease, unless},
    error::Context,
    ids::Ids,
};

const CHUNK_BYTES: u64 = 1 << 20;

pub(super) struct Unpacker {
    containerd: Containerd,
    ids: Ids,
    /// By layer.
    locks: Locks,
}

impl Unpacker {
    pub(super) fn new(containerd: Containerd, ids: Ids) -> Self {
        Self {
            containerd,
            ids,
            locks: Locks::default(),
        }
    }

    pub(super) async fn unpack(&self, image: &LayoutImage, lease: &Lease) -> Result<()> {
        let chain_ids = image.config.chain_ids();
        let mut parent = "";
        for (index, chain_id) in chain_ids.iter().enumerate() {
            let _unpacking = self.locks.lock(chain_id).await;
            if !lease.hold_snapshot(chain_id).await? {
                self.unpack_layer(image, index, parent, chain_id, lease)
                    .await?;
            }
            parent = chain_id;
        }
        Ok(())
    }

    async fn unpack_layer(
        &self,
        image: &LayoutImage,
        index: usize,
        parent: &str,
        chain_id: &str,
        lease: &Lease,
    ) -> Result<()> {
        let (containerd, layer) = (&self.containerd, &image.layers[index]);
        let path = layout::blob_path(&image.dir, layer);
        let action = format!("unpack the layer {}", path.display());
        // The blob and a half-made snapshot are garbage as soon as this returns.
        let key = self.ids.next();
        let scratch = Lease::create(containerd, key.clone()).await?;

        let file = File::open(&path).await.context(&action)?;
        let writes = scratch.request(blob_writes(file, layer, key.clone()));
        let upload = async {
            let mut replies = containerd.client().content().write(writes).await?;
            while replies.get_mut().message().await?.is_some() {}
            Ok(())
        };
        unless(Code::AlreadyExists, upload.await).context(&action)?;

        let prepare = scratch.request(containerd.new_snapshot(&key, parent));
        let apply = scratch.request(ApplyRequest {
            mounts: containerd.prepare_snapshot(prepare).await?,
            diff: Some(types::Descriptor {
                media_type: layer.media_type().to_string(),
                digest: layer.digest().to_string(),
                size: layer.size().cast_signed(),
                ..Default::default()
            }),
            ..Default::default()
        });
        let applied = containerd.client().diff().apply(apply).await;
        let applied = applied.context(&action)?.into_inner().applied;
        // Snapshots are shared by name, so a false name would poison other images.
        if applied.unwrap_or_default().digest != image.config.rootfs.diff_ids[index] {
            let problem = format!(
                "is damaged: layer {} does not match its diff_id",
                layer.digest()
            );
            return Err(layout::invalid(&image.dir, problem));
        }

        let commit = lease.request(snapshots::CommitSnapshotRequest {
            snapshotter: containerd.snapshotter.clone(),
            name: chain_id.to_owned(),
            key,
            ..Default::default()
        });
        let committed = containerd.client().snapshots().commit(commit).await;
        unless(Code::AlreadyExists, committed)
            .map(drop)
            .context(action)
    }
}

/// The blob in chunks, and then a commit, at which containerd checks its size
/// and digest. That also catches a read that failed.
fn blob_writes(
    file: File,
    blob: &Descriptor,
    reference: String,
) -> impl Stream<Item = WriteContentRequest> + use<> {
    let first = WriteContentRequest {
        r#ref: reference,
        total: blob.size().cast_signed(),
        expected: blob.digest().to_string(),
        ..Default::default()
    };
    stream::unfold(Some((file, first)), |state| async {
        let (mut file, mut write) = state?;
        let mut next = write.clone();
        write.data.reserve(CHUNK_BYTES as usize);
        let mut chunk = (&mut file).take(CHUNK_BYTES);
        let _ = chunk.read_to_end(&mut write.data).await;
        if write.data.is_empty() || write.offset > write.total {
            write.set_action(WriteAction::Commit);
            return Some((write, None));
        }
        write.set_action(WriteAction::Write);
        next.offset += write.data.len() as i64;
        Some((write, Some((file, next))))
    })
}
