use std::{fmt::Display, io, path::PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message includes its cause, since it is shown to users as it stands.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("sandboxes need root: run this command with sudo")]
    NotRoot,
    #[error(
        "{program} is not on PATH: install it, on Debian or Ubuntu with `apt-get install {package}`"
    )]
    MissingProgram {
        program: &'static str,
        package: &'static str,
    },
    #[error("{program} failed: {output}")]
    Program {
        program: &'static str,
        output: String,
    },
    #[error("another Corelane node is using {0}: stop it, or choose another state directory")]
    StateDirInUse(PathBuf),
    #[error("another Corelane node already routes egress in this network namespace")]
    EgressInUse,
    #[error("cannot {action}: containerd says: {}", status.message())]
    Containerd {
        action: String,
        status: Box<tonic::Status>,
    },
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("{0}")]
    Invalid(String),
    #[error("the node is shutting down")]
    ShuttingDown,
}

impl Error {
    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Containerd { status, .. } if status.code() == tonic::Code::NotFound)
    }
}

/// Says what was being attempted, completing "cannot ...".
pub(crate) trait Context<T> {
    fn context(self, action: impl Display) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Io {
            action: action.to_string(),
            cause,
        })
    }
}

impl<T> Context<T> for nix::Result<T> {
    fn context(self, action: impl Display) -> Result<T> {
        self.map_err(io::Error::from).context(action)
    }
}

impl<T> Context<T> for Result<T, tonic::Status> {
    fn context(self, action: impl Display) -> Result<T> {
        self.map_err(|status| Error::Containerd {
            action: action.to_string(),
            status: Box::new(status),
        })
    }
}

/// For clean-up that has nobody to return its failure to.
pub(crate) fn warn_on_error<T>(result: Result<T>) {
    if let Err(error) = result {
        tracing::warn!("{error}");
    }
}
