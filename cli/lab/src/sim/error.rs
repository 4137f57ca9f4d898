/// Nodes that spill over are all in memory at once. These bound what they hold beforehand.
pub(super) const MOST_WARM_FUNCTIONS: usize = 1_000_000;
pub(super) const MOST_WARM_SANDBOXES: usize = 10_000_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the calls run for too long to simulate: are their times in seconds?")]
    Endless,
    #[error(
        "nodes that spill over may have {MOST_WARM_FUNCTIONS} warm functions and \
         {MOST_WARM_SANDBOXES} warm sandboxes in all; take fewer nodes, or warm less"
    )]
    TooWarm,
}
