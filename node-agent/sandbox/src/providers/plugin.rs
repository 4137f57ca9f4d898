//! One run of a plugin: a CredentialProviderRequest goes in, and a response comes out.

use std::{collections::BTreeMap, fs::File, io, process::Stdio, time::Duration};

use corelane_model::RegistryAuth;
use nix::sched::{CloneFlags, setns};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
    time::timeout,
};

use super::config::{GoDuration, Provider, ProviderPaths};

/// As long as the kubelet waits.
const TIMEOUT: Duration = Duration::from_mins(1);
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// By the pattern of the images that each is for.
pub(super) type Auth = BTreeMap<String, RegistryAuth>;

/// The images for which an answer holds.
#[derive(Clone, Copy, Deserialize)]
pub(super) enum Scope {
    Image,
    Registry,
    Global,
}

pub(super) struct Answer {
    pub(super) auth: Auth,
    pub(super) scope: Scope,
    pub(super) keep_for: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    api_version: String,
    kind: String,
    cache_key_type: Scope,
    cache_duration: Option<GoDuration>,
    auth: Option<Auth>,
}

pub(super) async fn run(
    provider: &Provider,
    paths: &ProviderPaths,
    repository: &str,
) -> Result<Answer, String> {
    let mut command = Command::new(paths.bin_dir.join(&provider.name));
    let env = provider.env.iter().map(|it| (&it.name, &it.value));
    command.args(&provider.args).envs(env);
    if let Some(pid) = paths.host_pid {
        run_beside(&mut command, pid).map_err(|error| format!("cannot enter the host: {error}"))?;
    }
    let request = json!({
        "apiVersion": provider.api_version,
        "kind": "CredentialProviderRequest",
        "image": repository,
    });
    match timeout(TIMEOUT, exchange(command, format!("{request}\n"))).await {
        Ok(Ok(output)) => parse(provider, &output),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err(format!("it was killed after {TIMEOUT:?}")),
    }
}

/// An error quotes nothing, since the output holds passwords.
pub(super) fn parse(provider: &Provider, output: &[u8]) -> Result<Answer, String> {
    let (version, kind) = (&provider.api_version, "CredentialProviderResponse");
    let response = serde_json::from_slice::<Response>(output).ok();
    let response = response.filter(|it| it.api_version == *version && it.kind == kind);
    let response = response
        .ok_or_else(|| format!("its output is not a {kind} of {version} with a cacheKeyType"))?;
    let default = provider.default_cache_duration;
    Ok(Answer {
        auth: response.auth.unwrap_or_default(),
        scope: response.cache_key_type,
        keep_for: response.cache_duration.unwrap_or(default).0,
    })
}

/// Plugins expect the node's libraries, its files, and its own route to the cloud's identity.
fn run_beside(command: &mut Command, pid: u32) -> io::Result<()> {
    let open = |kind| File::open(format!("/proc/{pid}/ns/{kind}"));
    let (network, mounts) = (open("net")?, open("mnt")?);
    let enter = move || {
        setns(&network, CloneFlags::CLONE_NEWNET)?;
        Ok(setns(&mounts, CloneFlags::CLONE_NEWNS)?)
    };
    // SAFETY: between fork and exec it makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

async fn exchange(mut command: Command, request: String) -> io::Result<Vec<u8>> {
    let piped = Stdio::piped;
    command.stdin(piped()).stdout(piped()).stderr(piped());
    let mut child = command.kill_on_drop(true).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // If it stops reading early, its own message says why.
        let _ = stdin.write_all(request.as_bytes()).await;
    }
    let (output, complaint) =
        tokio::try_join!(read(child.stdout.take()), read(child.stderr.take()))?;
    let status = child.wait().await?;
    if status.success() {
        return Ok(output);
    }
    let complaint = String::from_utf8_lossy(&complaint);
    let complaint = format!("{:.2000}", complaint.trim());
    Err(io::Error::other(format!("{status}: {complaint:?}")))
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let mut pipe = pipe.take(MAX_OUTPUT_BYTES as u64 + 1);
        pipe.read_to_end(&mut bytes).await?;
    }
    if bytes.len() > MAX_OUTPUT_BYTES {
        return Err(io::Error::other("it printed over 1Mi"));
    }
    Ok(bytes)
}
