//! Images, unpacked in containerd and ready to start from.

pub(crate) mod config;
mod cri;
#[cfg(test)]
mod fuzz;
mod layout;
mod locks;
pub(crate) mod names;
mod registry;
mod request;
mod unpack;

use std::{fmt, path::Path, sync::Arc};

use tokio::sync::OnceCell;

pub use self::request::ImageRequest;
use self::{config::ImageConfig, registry::Puller, unpack::Unpacker};
use crate::{
    Error, Result,
    containerd::{Containerd, lease::Lease},
    ids::Ids,
    shutdown::Shutdown,
    threads::blocking,
    user::User,
};

/// Gets images into containerd, from registries and from OCI layouts.
pub(crate) struct Images {
    containerd: Containerd,
    ids: Ids,
    shutdown: Shutdown,
    puller: Puller,
    unpacker: Unpacker,
}

/// Safe from garbage collection while any clone of it lives.
#[derive(Clone)]
pub struct Image(Arc<Prepared>);

struct Prepared {
    request: ImageRequest,
    config: ImageConfig,
    /// `None` for an OCI layout.
    digest: Option<String>,
    snapshot: String,
    user: OnceCell<User>,
    lease: Lease,
}

impl Images {
    pub(crate) fn new(containerd: &Containerd, ids: &Ids, shutdown: &Shutdown) -> Self {
        Self {
            containerd: containerd.clone(),
            ids: ids.clone(),
            shutdown: shutdown.clone(),
            puller: Puller::new(containerd.clone(), ids.clone(), shutdown.clone()),
            unpacker: Unpacker::new(containerd.clone(), ids.clone()),
        }
    }

    pub(crate) async fn prepare(&self, request: ImageRequest) -> Result<Image> {
        let prepare = || self.prepare_once(request.clone());
        self.containerd.despite_restarts(prepare).await
    }

    /// For when somebody removed its snapshot, and perhaps the lease too.
    pub(crate) async fn fetch_again(&self, Image(image): &Image) -> Result<()> {
        image.lease.ensure().await?;
        self.fetch(&image.request, &image.lease).await.map(drop)
    }

    async fn prepare_once(&self, request: ImageRequest) -> Result<Image> {
        let (containerd, id) = (&self.containerd, self.ids.next());
        let lease = match request.layout() {
            Some(_) => Lease::create(containerd, id).await?,
            None => Lease::lingering(containerd, id, self.shutdown.signal().clone()).await?,
        };
        let (config, digest) = self.fetch(&request, &lease).await?;
        let no_layers = || Error::Invalid(format!("the image {} is empty", request.reference));
        Ok(Image(Arc::new(Prepared {
            snapshot: config.chain_ids().pop().ok_or_else(no_layers)?,
            request,
            config,
            digest,
            user: OnceCell::new(),
            lease,
        })))
    }

    async fn fetch(
        &self,
        request: &ImageRequest,
        lease: &Lease,
    ) -> Result<(ImageConfig, Option<String>)> {
        let Some(dir) = request.layout().map(Path::to_owned) else {
            let pulled = Box::pin(self.puller.pull(request, lease)).await?;
            return Ok((pulled.config, Some(pulled.digest)));
        };
        let image = blocking(move || layout::read(&dir)).await?;
        self.unpacker.unpack(&image, lease).await?;
        Ok((image.config, None))
    }
}

impl Image {
    /// What the tag of a registry's image stood for when it was prepared.
    pub fn digest(&self) -> Option<&str> {
        self.0.digest.as_deref()
    }

    /// From its `ENV`.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.0.config.variable(name)
    }

    pub fn cmd(&self) -> &[String] {
        self.0.config.cmd()
    }

    /// Whether its `USER` is root or missing. This is known from its first start on.
    pub fn asks_for_root(&self) -> bool {
        self.0.user.get() == Some(&User::ROOT)
    }

    /// Whether both came from one pull, with one tenant's credentials.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn tenant(&self) -> &str {
        &self.0.request.tenant
    }

    pub(crate) fn config(&self) -> &ImageConfig {
        &self.0.config
    }

    /// The one that holds all of its layers.
    pub(crate) fn snapshot(&self) -> &str {
        &self.0.snapshot
    }

    /// It is looked up only until that has once succeeded.
    pub(crate) async fn user<F>(&self, look_up: impl FnOnce() -> F) -> Result<&User>
    where
        F: Future<Output = Result<User>>,
    {
        self.0.user.get_or_try_init(look_up).await
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Image").field(&self.0.request).finish()
    }
}
