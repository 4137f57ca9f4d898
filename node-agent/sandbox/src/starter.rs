//! Containers that are set up ahead of a start, so that it only has to run the program.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Image, Spec,
    container::Container,
    launch::{self, StartRequest},
    runtime::Shared,
};

/// Each costs about 10 MiB outside the memory pool.
const MAX_PRECREATED: usize = 4;
const LIFETIME: Duration = Duration::from_secs(10 * 60);
/// A spare is made once no start has been under way for this long, so that it delays none.
const CALM: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct Precreated {
    /// Oldest first.
    offers: Mutex<VecDeque<Offer>>,
    /// Holds a token for each start under way.
    pub(crate) starts: TaskTracker,
}

/// Dropping it dismisses its spare.
struct Offer {
    image: Image,
    spec: Spec,
    orders: oneshot::Sender<StartRequest>,
}

impl Offer {
    fn fits(&self, image: &Image, spec: &Spec) -> bool {
        self.image.is(image) && self.spec.has_container_of(spec)
    }
}

impl Precreated {
    /// Gives the order back if no spare takes it.
    pub(crate) fn take(&self, image: &Image, order: StartRequest) -> Option<StartRequest> {
        let mut offers = self.offers.lock();
        let fitting = offers.iter().position(|it| it.fits(image, &order.spec));
        match fitting.and_then(|index| offers.remove(index)) {
            Some(offer) => offer.orders.send(order).err(),
            None => Some(order),
        }
    }

    async fn calm(&self) {
        sleep(CALM).await;
        while !self.starts.is_empty() {
            sleep(CALM).await;
        }
    }
}

pub(crate) fn keep(shared: &Arc<Shared>, image: &Image, spec: Spec, until: CancellationToken) {
    let mut offers = shared.precreated.offers.lock();
    if shared.stopping.is_cancelled() || offers.iter().any(|it| it.fits(image, &spec)) {
        return;
    }
    if offers.len() == MAX_PRECREATED {
        offers.pop_front();
    }
    let (orders, order) = oneshot::channel();
    let spare = stand_by(shared.clone(), image.clone(), spec.clone(), order, until);
    shared.tasks.spawn(spare);
    offers.push_back(Offer {
        image: image.clone(),
        spec,
        orders,
    });
}

async fn stand_by(
    shared: Arc<Shared>,
    image: Image,
    spec: Spec,
    mut orders: oneshot::Receiver<StartRequest>,
    until: CancellationToken,
) {
    let (mut container, mut created) = (None, None);
    let mut order = tokio::select! {
        order = next_order(&shared, &mut orders, &until) => order,
        () = shared.precreated.calm() => {
            let container = container.insert(Container::new(shared.clone()));
            created = launch::create(container, &image, &spec).await.ok();
            let died = OptionFuture::from(created.as_ref().map(|it| it.process.exited()));
            tokio::select! {
                order = next_order(&shared, &mut orders, &until) => order,
                _ = died => None,
            }
        }
    };
    orders.close();
    order = order.or(orders.try_recv().ok());
    (shared.precreated.offers.lock()).retain(|it| !it.orders.is_closed());

    if let (Some(spare), Some(created), Some(wanted)) = (&mut container, created, &order)
        && let Ok(live) = launch::begin(spare, created, &image, &wanted.spec).await
        && let (Some(container), Some(order)) = (container.take(), order.take())
    {
        return launch::supervise(container, live, order.started).await;
    }
    // A spare that has gone bad costs the start nothing but time.
    if let Some(order) = order {
        shared
            .tasks
            .spawn(launch::run(shared.clone(), image, order));
    }
    if let Some(container) = container {
        container.kill().await;
        container.remove().await;
    }
}

async fn next_order(
    shared: &Shared,
    orders: &mut oneshot::Receiver<StartRequest>,
    until: &CancellationToken,
) -> Option<StartRequest> {
    tokio::select! {
        order = orders => order.ok(),
        () = until.cancelled() => None,
        () = shared.stopping.cancelled() => None,
        () = sleep(LIFETIME) => None,
    }
}
