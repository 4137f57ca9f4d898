//! Images, unpacked in containerd and ready to start from.

pub(crate) mod config;
#[cfg(test)]
mod fuzz;
mod layout;
pub(crate) mod names;
mod registry;
mod unpack;

use std::{
    fmt,
    path::Path,
    sync::{Arc, Weak},
};

use corelane_model::RegistryAuth;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use weak_table::WeakValueHashMap;

use self::config::ImageConfig;
use crate::{
    CredentialProviders, Error, Result, containerd::lease::Lease, runtime::Shared,
    threads::blocking, user::User,
};

#[derive(Clone, Debug)]
pub struct ImageRequest {
    /// A registry reference, or `oci:PATH` for an OCI layout.
    pub reference: String,
    /// The namespace that wants it. Each must be let in by the registry itself.
    pub tenant: String,
    pub auth: Option<RegistryAuth>,
    /// Asked at each pull, in place of `auth`, since what they give soon expires.
    pub providers: Option<Arc<CredentialProviders>>,
}

impl ImageRequest {
    fn layout(&self) -> Option<&Path> {
        self.reference.strip_prefix("oci:").map(Path::new)
    }
}

/// Safe from garbage collection while any clone of it lives.
#[derive(Clone)]
pub struct Image(pub(crate) Arc<Prepared>);

pub(crate) struct Prepared {
    pub(crate) request: ImageRequest,
    pub(crate) config: ImageConfig,
    /// `None` for an OCI layout.
    digest: Option<String>,
    /// The snapshot that holds all of its layers.
    pub(crate) snapshot: String,
    /// Looked up at the first start.
    pub(crate) user: OnceCell<User>,
    lease: Lease,
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Image").field(&self.0.request).finish()
    }
}

impl Image {
    pub(crate) async fn prepare(shared: &Shared, request: ImageRequest) -> Result<Self> {
        let lease = match request.layout() {
            Some(_) => Lease::create(&shared.containerd, shared.new_id()).await?,
            None => {
                Lease::lingering(&shared.containerd, shared.new_id(), shared.stopping.clone())
                    .await?
            }
        };
        let (config, digest) = fetch(shared, &request, &lease).await?;
        let no_layers = || Error::Invalid(format!("the image {} is empty", request.reference));
        Ok(Self(Arc::new(Prepared {
            snapshot: config.chain_ids().pop().ok_or_else(no_layers)?,
            request,
            config,
            digest,
            user: OnceCell::new(),
            lease,
        })))
    }

    /// What the tag of a registry's image stood for when it was prepared.
    pub fn digest(&self) -> Option<&str> {
        self.0.digest.as_deref()
    }

    /// Whether both came from one pull, with one tenant's credentials.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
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

    /// For when somebody removed its snapshot, and perhaps the lease too.
    pub(crate) async fn fetch_again(&self, shared: &Shared) -> Result<()> {
        self.0.lease.ensure().await?;
        fetch(shared, &self.0.request, &self.0.lease)
            .await
            .map(drop)
    }
}

async fn fetch(
    shared: &Shared,
    request: &ImageRequest,
    lease: &Lease,
) -> Result<(ImageConfig, Option<String>)> {
    let Some(dir) = request.layout().map(Path::to_owned) else {
        let pulled = Box::pin(registry::pull(shared, request, lease)).await?;
        return Ok((pulled.config, Some(pulled.digest)));
    };
    let image = blocking(move || layout::read(&dir)).await?;
    unpack::unpack(shared, &image, lease).await?;
    Ok((image.config, None))
}

/// One lock for each layer or name that is being fetched.
#[derive(Default)]
pub(crate) struct ImageLocks(Mutex<WeakValueHashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl ImageLocks {
    fn get(&self, key: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.0.lock();
        locks.entry(key.to_owned()).or_insert_with(Arc::default)
    }
}
