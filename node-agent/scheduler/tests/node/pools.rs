pub(crate) mod model;
pub(crate) mod world;
