//! Starts sandboxes, where it can in a container that was created ahead of time. Such a start only
//! has to run the program.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Error, Image, Result, Sandbox, Spec,
    containerd::Containerd,
    launch::{Created, Launcher, StartRequest},
    shutdown::Shutdown,
};

/// Each costs about 10 MiB outside the memory pool.
const MAX_PRECREATED: usize = 4;
const LIFETIME: Duration = Duration::from_secs(10 * 60);
/// One is created once no start has been under way for this long, so that it delays none.
const QUIET_TIME: Duration = Duration::from_millis(200);

pub(crate) struct Starter {
    launcher: Launcher,
    containerd: Containerd,
    shutdown: Shutdown,
    /// Oldest first.
    precreated: Mutex<VecDeque<Precreated>>,
    /// Holds a token for each start under way.
    starts: TaskTracker,
}

/// Dropping it removes its container.
struct Precreated {
    image: Image,
    spec: Spec,
    start: oneshot::Sender<StartRequest>,
}

impl Precreated {
    fn fits(&self, image: &Image, spec: &Spec) -> bool {
        self.image.is(image) && self.spec.has_container_of(spec)
    }
}

impl Starter {
    pub(crate) fn new(launcher: Launcher, containerd: Containerd, shutdown: Shutdown) -> Self {
        Self {
            launcher,
            containerd,
            shutdown,
            precreated: Mutex::default(),
            starts: TaskTracker::new(),
        }
    }

    pub(crate) async fn start(&self, image: &Image, spec: Spec) -> Result<Sandbox> {
        let start = || self.start_once(image, spec.clone());
        self.containerd.despite_restarts(start).await
    }

    pub(crate) fn precreate(self: &Arc<Self>, image: &Image, spec: Spec, until: CancellationToken) {
        let mut all = self.precreated.lock();
        if self.shutdown.signal().is_cancelled() || all.iter().any(|it| it.fits(image, &spec)) {
            return;
        }
        if all.len() == MAX_PRECREATED {
            all.pop_front();
        }
        let (start, requested) = oneshot::channel();
        let life = (self.clone()).keep(image.clone(), spec.clone(), requested, until);
        self.shutdown.tasks().spawn(life);
        let image = image.clone();
        all.push_back(Precreated { image, spec, start });
    }

    async fn start_once(&self, image: &Image, spec: Spec) -> Result<Sandbox> {
        if self.shutdown.signal().is_cancelled() {
            return Err(Error::ShuttingDown);
        }
        let (started, sandbox) = oneshot::channel();
        let _under_way = self.starts.token();
        if let Some(request) = self.use_precreated(image, StartRequest { spec, started }) {
            self.launcher.spawn(image.clone(), request);
        }
        sandbox.await.map_err(|_| Error::ShuttingDown)?
    }

    /// Gives the request back if none takes it.
    fn use_precreated(&self, image: &Image, request: StartRequest) -> Option<StartRequest> {
        let mut all = self.precreated.lock();
        let fitting = all.iter().position(|it| it.fits(image, &request.spec));
        match fitting.and_then(|index| all.remove(index)) {
            Some(precreated) => precreated.start.send(request).err(),
            None => Some(request),
        }
    }

    /// The life of one precreated container.
    async fn keep(
        self: Arc<Self>,
        image: Image,
        spec: Spec,
        mut requested: oneshot::Receiver<StartRequest>,
        until: CancellationToken,
    ) {
        let launcher = &self.launcher;
        let (mut container, mut created) = (None, None);
        let mut request = tokio::select! {
            request = self.wait_for_request(&mut requested, &until) => request,
            () = self.wait_for_quiet() => {
                let container = container.insert(launcher.new_container());
                created = launcher.create(container, &image, &spec).await.ok();
                let died = OptionFuture::from(created.as_ref().map(Created::exited));
                tokio::select! {
                    request = self.wait_for_request(&mut requested, &until) => request,
                    _ = died => None,
                }
            }
        };
        requested.close();
        request = request.or(requested.try_recv().ok());
        (self.precreated.lock()).retain(|it| !it.start.is_closed());

        if let (Some(ready), Some(created), Some(wanted)) = (&mut container, created, &request)
            && let Ok(live) = launcher.begin(ready, created, &image, &wanted.spec).await
            && let (Some(container), Some(request)) = (container.take(), request.take())
        {
            return launcher.supervise(container, live, request.started).await;
        }
        // A container that has gone bad costs the start nothing but time.
        if let Some(request) = request {
            launcher.spawn(image, request);
        }
        if let Some(container) = container {
            container.kill().await;
            container.remove().await;
        }
    }

    async fn wait_for_quiet(&self) {
        sleep(QUIET_TIME).await;
        while !self.starts.is_empty() {
            sleep(QUIET_TIME).await;
        }
    }

    async fn wait_for_request(
        &self,
        requested: &mut oneshot::Receiver<StartRequest>,
        until: &CancellationToken,
    ) -> Option<StartRequest> {
        tokio::select! {
            request = requested => request.ok(),
            () = until.cancelled() => None,
            () = self.shutdown.signal().cancelled() => None,
            () = sleep(LIFETIME) => None,
        }
    }
}
