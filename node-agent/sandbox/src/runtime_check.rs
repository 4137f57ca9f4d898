//! Trying a containerd runtime, before any function runs under it.
//!
//! runc only has to run an empty sandbox. Under another, a shell that counts aloud is started as
//! a function would be, and then frozen, pinned and killed.

mod shell_image;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use corelane_model::ContainerRuntime;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    CpuSet, Error, ImageRequest, Result, Sandbox, Spec, State,
    container::{Container, Containers},
    error::{Context, warn_on_error},
    image::Images,
    init,
    logs::Logs,
    process::{self, follow_cpuset},
    shutdown::Shutdown,
    starter::Starter,
    state_dir,
    threads::blocking,
    user::User,
};

/// For each step. An emulated node may need much of it.
const PATIENCE: Duration = Duration::from_secs(60);
/// Lines that were on their way may arrive for this long after it has stopped.
const LATE_LINES: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(1);
const SCRIPT: &str = "while :; do
    i=0
    while [ $i -lt 2000 ]; do i=$((i + 1)); done
    echo
done";

/// Fails, saying why, unless runc can run a sandbox with no image on `cpus`.
pub(crate) async fn runc(
    containers: &Arc<Containers>,
    shutdown: &Shutdown,
    cpus: &CpuSet,
) -> Result<()> {
    let spec = Spec {
        command: vec![init::PATH.to_owned()],
        ..plain_spec(cpus)
    };
    let mut container = Container::new(containers);
    // A task of its own, so that it cleans up even if the caller has gone.
    let life = shutdown.tasks().spawn(async move {
        let outcome = run_empty(&mut container, &spec).await;
        container.kill().await;
        container.remove().await;
        outcome
    });
    let ended = timeout(PATIENCE, life).await;
    let ended = ended.map_err(|_| broken("no sandbox ran in time"))?;
    ended.map_err(|_| Error::ShuttingDown)?
}

pub(crate) async fn other(
    containers: &Containers,
    images: &Images,
    starter: &Starter,
    runtime: &ContainerRuntime,
    cpus: &CpuSet,
) -> Result<()> {
    containers.prepare_for_other_runtimes().await?;
    let dir = containers.scratch_path();
    let outcome = async {
        let layout = dir.clone();
        blocking(move || shell_image::write(&layout)).await?;
        let request = ImageRequest {
            reference: format!("oci:{}", dir.display()),
            tenant: String::new(),
            auth: None,
            providers: None,
        };
        let (speak, heard) = watch::channel(0);
        let start = async {
            let image = images.prepare(request).await?;
            let sandbox = starter.start(&image, spec(runtime, cpus, speak)).await?;
            Ok((image, sandbox))
        };
        let started: Result<Result<_>, _> = timeout(PATIENCE * 2, start).await;
        let (_image, sandbox) = started.map_err(|_| broken("no sandbox started in time"))??;
        let outcome = examine(&sandbox, heard, cpus).await;
        let _ = timeout(PATIENCE, sandbox.remove()).await;
        outcome
    };
    let outcome = Box::pin(outcome).await;
    warn_on_error(blocking(move || state_dir::remove_tree(&dir)).await);
    outcome
}

fn spec(runtime: &ContainerRuntime, cpus: &CpuSet, speak: watch::Sender<u64>) -> Spec {
    let hear = move |_, line: &str| speak.send_modify(|beats| *beats += u64::from(line.is_empty()));
    Spec {
        command: [shell_image::SHELL, "-c", SCRIPT].map(String::from).into(),
        runtime: Some(runtime.clone()),
        log: Arc::new(hear),
        ..plain_spec(cpus)
    }
}

fn plain_spec(cpus: &CpuSet) -> Spec {
    Spec {
        name: "runtime-check".to_owned(),
        command: Vec::new(),
        args: Vec::new(),
        env: Default::default(),
        mounts: Vec::new(),
        allow_root: false,
        runtime: None,
        memory: 256 << 20,
        cpus: cpus.clone(),
        listen: Vec::new(),
        log: Arc::new(|_, _| ()),
    }
}

async fn run_empty(container: &mut Container, spec: &Spec) -> Result<()> {
    let logs = Arc::new(Logs::new(spec.log.clone()));
    container.create(None, spec, &User::NOBODY, &logs).await?;
    container.start().await?;
    match container.exit_code().await? {
        0 => Ok(()),
        code => {
            container.drained().await;
            Err(exited(code, &logs.last_lines()))
        }
    }
}

async fn examine(sandbox: &Sandbox, mut heard: watch::Receiver<u64>, cpus: &CpuSet) -> Result<()> {
    hear_it_work(sandbox, &mut heard).await?;

    sandbox.enter(State::Frozen).await?;
    if !falls_silent(&mut heard).await {
        return Err(broken("pausing does not hold: a frozen sandbox ran on"));
    }

    let core = CpuSet::single(cpus.iter().last().unwrap_or_default());
    sandbox.enter(State::Running(core.clone())).await?;
    let cpu_time = || sandbox.cpu_time().context("read the sandbox's CPU time");
    let before = cpu_time()?;
    hear_it_work(sandbox, &mut heard).await?;
    if cpu_time()? == before {
        return Err(broken("pinning does not hold: it ran outside its cgroup"));
    }
    if !is_confined(sandbox, &core)? {
        return Err(broken("pinning does not hold: it can run on other CPUs"));
    }

    if timeout(PATIENCE, sandbox.kill()).await.is_err() || !falls_silent(&mut heard).await {
        return Err(broken("a killed sandbox ran on"));
    }
    Ok(())
}

async fn falls_silent(heard: &mut watch::Receiver<u64>) -> bool {
    let began = Instant::now();
    while let Ok(Ok(())) = timeout(SILENCE, heard.changed()).await {
        if began.elapsed() > LATE_LINES {
            return false;
        }
        sleep(Duration::from_millis(10)).await;
    }
    true
}

/// Waits for it to use enough CPU for the kernel to have counted some.
async fn hear_it_work(sandbox: &Sandbox, heard: &mut watch::Receiver<u64>) -> Result<()> {
    let goal = *heard.borrow() + 50;
    let beats = async { heard.wait_for(|beats| *beats >= goal).await.is_ok() };
    tokio::select! {
        true = beats => Ok(()),
        exit = sandbox.exited() => Err(exited(exit.code, &sandbox.last_log_lines())),
        () = sleep(PATIENCE) => Err(broken("a sandbox that should run does not")),
    }
}

/// Asks for every CPU on behalf of each thread, as a function could, and sees what it gets.
fn is_confined(sandbox: &Sandbox, core: &CpuSet) -> Result<bool> {
    let processes = sandbox.processes();
    let processes = processes.context("list the sandbox's processes")?;
    let threads = processes.into_iter().flat_map(process::threads);
    let granted = threads.filter_map(|thread| {
        follow_cpuset(thread).ok()?;
        CpuSet::allowed_to(thread).ok()
    });
    let granted: Vec<_> = granted.collect();
    Ok(!granted.is_empty() && granted.iter().all(|cpus| cpus == core))
}

fn exited(code: u32, output: &[String]) -> Error {
    broken(format!("a sandbox exited with code {code}: {}", output.join(" ")).trim())
}

fn broken(problem: &str) -> Error {
    Error::Invalid(problem.to_owned())
}
